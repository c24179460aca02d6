"""The data source for InDesign's Data Merge: tab-separated UTF-16, with a row for each version."""

import codecs
from collections.abc import Iterator

import polars as pl

from app.formats.write.flyers import Flyers, PrintedItem, one_line
from app.formats.write.tables import as_text

ZERO_WIDTH_SPACE = "\u200b"  # stops a formula as an apostrophe does, but is not seen in print
IMAGE = "@image"  # the @ tells InDesign that the field holds paths
FIXED = ("item", "title", "price", "was_price", "saving", "saving_percent", "heading")


def data_merge(flyers: Flyers) -> Iterator[bytes]:
    """Columns for the whole flyer, then `item_1`, its other fields and `@image_1`, then `item_2` and so on."""
    rows = {version: [_fields(printed) for printed in items] for version, items in flyers.versions.items()}
    names = dict.fromkeys(name for items in rows.values() for fields in items for name in fields)
    columns = [(name, rank) for rank in range(max(map(len, rows.values()))) for name in names]
    header = _safe([f"{name}_{rank + 1}" for name, rank in columns])
    header = [
        f"{IMAGE}_{rank + 1}" if name == IMAGE else cell for (name, rank), cell in zip(columns, header, strict=True)
    ]
    shared = {
        "starts": flyers.dates.starts,
        "ends": flyers.dates.ends,
        "dates": flyers.dates.span,
        "@logo": flyers.logo,
    }
    yield codecs.BOM_UTF16_LE + _record(["version", *shared, *header])
    for version, items in rows.items():
        cells = [items[rank].get(name, "") if rank < len(items) else "" for name, rank in columns]
        yield _record([version, *_safe([*shared.values(), *cells])])


def _fields(printed: PrintedItem) -> dict[str, str]:
    """The fixed fields are there even if empty, so that one template fits every edition."""
    fields = {name: getattr(printed, name) for name in FIXED}
    fields |= {name: value for name, value in printed.attributes.items() if name not in (*fields, "image", IMAGE)}
    return fields | {IMAGE: printed.picture}


def _safe(cells: list[str]) -> list[str]:
    return as_text(pl.Series([one_line(cell) for cell in cells]), ZERO_WIDTH_SPACE).to_list()


def _record(cells: list[str]) -> bytes:
    quoted = ('"{}"'.format(cell.replace('"', '""')) if set(cell) & set('",;') else cell for cell in cells)
    return ("\t".join(quoted) + "\r\n").encode("utf-16-le")
