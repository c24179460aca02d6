"""The data source for InDesign's Data Merge: tab-separated UTF-16, with a row for each version."""

import codecs
from collections.abc import Iterator

import polars as pl

from app.formats.write.flyers import Flyers, PrintedItem, one_line
from app.formats.write.tables import as_text

ZERO_WIDTH_SPACE = "\u200b"  # stops a formula as an apostrophe does, but is not seen in print
IMAGE = "@image"  # the @ tells InDesign that the field holds paths


def data_merge(flyers: Flyers) -> Iterator[bytes]:
    """Columns `version`, then `item_1`, `title_1`, `price_1`, the other attributes and `@image_1`, then `item_2`…"""
    rows = {version: [_fields(printed) for printed in items] for version, items in flyers.items()}
    names = dict.fromkeys(name for items in rows.values() for fields in items for name in fields)
    columns = [(name, rank) for rank in range(max(map(len, rows.values()))) for name in names]
    header = _safe([f"{name}_{rank + 1}" for name, rank in columns])
    header = [
        f"{IMAGE}_{rank + 1}" if name == IMAGE else cell for (name, rank), cell in zip(columns, header, strict=True)
    ]
    yield codecs.BOM_UTF16_LE + _record(["version", *header])
    for version, items in rows.items():
        cells = [items[rank].get(name, "") if rank < len(items) else "" for name, rank in columns]
        yield _record([version, *_safe(cells)])


def _fields(printed: PrintedItem) -> dict[str, str]:
    """Return an item's fields. With no uploaded picture, `image` is kept: it may be a path on the designer's disk."""
    fields = {"item": printed.item, "title": printed.title, "price": printed.price}
    fields |= {name: value for name, value in printed.attributes.items() if name not in (*fields, "image", IMAGE)}
    image = printed.picture or printed.attributes.get("image")
    return fields | {IMAGE: image} if image else fields


def _safe(cells: list[str]) -> list[str]:
    return as_text(pl.Series([one_line(cell) for cell in cells]), ZERO_WIDTH_SPACE).to_list()


def _record(cells: list[str]) -> bytes:
    quoted = ('"{}"'.format(cell.replace('"', '""')) if set(cell) & set('",;') else cell for cell in cells)
    return ("\t".join(quoted) + "\r\n").encode("utf-16-le")
