"""An edition's flyers, and how many of each to print, as tables."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from app.formats.write.tables import beside, csv_chunks
from app.services.datasets.rows import SEVERAL
from app.services.editions.flyers import shown
from app.services.printing.order import PrintOrder
from app.storage.database import Record


def flyers_csv(order: PrintOrder) -> Iterator[bytes]:
    lines: list[dict[str, Any]] = [
        entry
        | {
            "group": sheet.label,
            "rank": rank,
            "version": sheet.version,
            "inferred": SEVERAL.join(entry["inferred"]) or None,
        }
        for sheet in order.sheets
        for rank, entry in enumerate(_entries(order, sheet), 1)
    ]
    fixed = pl.DataFrame({column: [line[column] for line in lines] for column in ("group", "rank", "item", "score")})
    names = dict.fromkeys(name for line in lines for name in line["attributes"])
    attributes = {name: pl.Series([line["attributes"].get(name) for line in lines], dtype=pl.String) for name in names}
    closing = [pl.Series(column, [line[column] for line in lines], pl.String) for column in ("version", "inferred")]
    table = beside(fixed, attributes, reserved=("version", "inferred"))
    return csv_chunks(table.hstack([column for column in closing if column.count()]))


def _entries(order: PrintOrder, sheet: Record) -> list[dict[str, Any]]:
    if order.audience == "shop":
        return sheet.entries
    if order.audience == "reader":
        return shown(sheet.entries, order.campaign.settings["item_attributes"])
    return shown(sheet.entries, list(dict.fromkeys(["title", "price", *order.settings.item_attributes])))


def quantities_csv(order: PrintOrder) -> Iterator[bytes]:
    rows = [
        (version, order.copies[version], SEVERAL.join(str(sheet.label) for sheet in sheets))
        for version, sheets in order.versions.items()
    ]
    return csv_chunks(pl.DataFrame(rows, ["version", "quantity", "groups"], orient="row"))
