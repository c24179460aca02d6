"""Refuse print settings that cannot be printed, when they are saved rather than at the download."""

from typing import TYPE_CHECKING

from app.errors import BadInput
from app.formats.write.flyers import PrintSettings
from app.services.campaigns.selection import some
from app.services.campaigns.settings import CampaignSettings
from app.services.datasets.addresses import mailing_columns
from app.storage.backend import Backend

if TYPE_CHECKING:
    from app.formats.write.pdf import Typesetter


def typesetter_for(backend: Backend, layout: PrintSettings) -> "Typesetter":
    from app.formats.write.pdf import Typesetter  # typst takes a while to import

    return Typesetter(layout, backend.settings.font_dir, backend.settings.profile_dir)


def require_printable(backend: Backend, settings: CampaignSettings, saved: PrintSettings, columns: list[str]) -> None:
    """Only what differs from the `saved` settings is checked, so that a font which has gone blocks no other change."""
    layout = settings.print
    if layout != saved:
        typesetter_for(backend, layout).fonts.require_glyphs(layout.wording)
    carried = mailing_columns(columns, settings.customer_attributes)
    known = {*carried, *(name for seed in saved.seeds for name in seed)}
    if carried and (absent := [name for seed in layout.seeds for name in seed if name not in known]):
        raise BadInput(f"A seed address has the column {absent[0]!r}, but the mailing list has only {some(carried)}.")
