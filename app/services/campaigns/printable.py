"""Refuse print settings that cannot be printed, when they are saved rather than at the download, and place seeds."""

import polars as pl

from app.errors import BadInput
from app.formats.write.flyers import PrintSettings
from app.services.campaigns.selection import some
from app.services.campaigns.settings import CampaignSettings
from app.services.datasets.addresses import address_columns, is_address, mailing_columns
from app.services.datasets.post_to import part_of
from app.services.datasets.postal import has_street
from app.storage.backend import Backend
lazy from app.formats.write.pdf import Typesetter  # typst takes a while to import

# The parts that take one for which the list has no column, best first.
_STAND_INS = {
    "honorific": ["first", "name", "last"],
    "first": ["name", "last"],
    "name": ["last", "first"],
    "last": ["name", "first"],
    "house": ["street"],
    "more": ["street"],
}
_WRITTEN_LAST = ["first", "name", "last", "more"]  # in this order, where several parts share a column


def typesetter_for(backend: Backend, layout: PrintSettings) -> Typesetter:
    return Typesetter(layout, backend.settings.font_dir, backend.settings.profile_dir)


def require_printable(backend: Backend, settings: CampaignSettings, saved: PrintSettings, columns: list[str]) -> None:
    """Only what differs from the `saved` settings is checked, so that a font which has gone blocks no other change."""
    layout = settings.print
    if layout != saved:
        typesetter_for(backend, layout).fonts.require_glyphs(layout.wording)
    carried = mailing_columns(columns, settings.customer_attributes)
    known = {*carried, *(name for seed in saved.seeds for name in seed)}
    for seed in (seed for seed in layout.seeds if seed not in saved.seeds):
        if carried and (absent := [name for name in seed_in_columns(seed, carried) if name not in known]):
            raise BadInput(
                f"A seed address has the column {absent[0]!r}, but the mailing list has only {some(carried)}."
            )
        streets = has_street({name: pl.Series([cell]) for name, cell in seed.items()})
        # Where no heading is recognised as a street's, one of `customer_attributes` may be it.
        is_unclear = not address_columns(carried) and not seed.keys().isdisjoint(settings.customer_attributes)
        if not is_unclear and (streets is None or not streets.any()):
            raise BadInput(f"The seed address {', '.join(seed.values())!r} has no street.")


def seed_in_columns(seed: dict[str, str], columns: list[str]) -> dict[str, str]:
    """The list's columns may have changed since the seed was given. A part for which it has none keeps its heading."""
    address = mailing_columns(columns, [])
    by_part = {part_of(name): name for name in reversed(address)}
    placed = {name: cell for name, cell in seed.items() if name in columns}
    for name in sorted(seed, key=_place_in_line):
        if name in address:
            continue
        parts = [part_of(name), *_STAND_INS.get(part_of(name), [])] if is_address(name) else []
        column = next((by_part[part] for part in parts if part in by_part), name)
        if column == name:
            placed[name] = seed[name]
        elif seed[name] != placed.get(column):
            placed[column] = f"{placed.get(column, '')} {seed[name]}".strip()
    return placed


def _place_in_line(heading: str) -> int:
    return _WRITTEN_LAST.index(part_of(heading)) if part_of(heading) in _WRITTEN_LAST else -1
