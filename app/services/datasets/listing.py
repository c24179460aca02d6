"""Which items the shop still sells, by its exports of products.

An export may have been filtered, so it speaks for the items that it lacks only if it lists most of the others.
"""

from dataclasses import dataclass

import polars as pl
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.formats.read.platforms import is_complete
from app.services.datasets.attributes import keys_in_import
from app.services.datasets.catalogue import RECENT_DAYS
from app.services.datasets.merging import DAY
from app.services.datasets.views import SHOWN_AT, TableView
from app.storage.tables import ImportRow

MOST = 2 / 3


@dataclass(frozen=True)
class Listing:
    listed: frozenset[int] = frozenset()  # items' keys
    dropped: frozenset[int] = frozenset()  # those that only earlier exports had
    imported_at: float = 0  # the latest export
    is_complete: bool = False

    def never_listed(self, sales: pl.DataFrame, described: pl.Series) -> pl.Series:
        """Those sold that no table has `described`. One that sold after the export may be newer than it."""
        key, last = pl.col("item_key"), pl.col("last")
        recent = sales.filter((last >= last.max() - RECENT_DAYS * DAY).fill_null(True))
        covered = recent.filter(key.is_in(self.listed | self.dropped))["lines"].sum()
        if not self.listed or not (self.is_complete or covered > MOST * int(recent["lines"].sum())):
            return sales["item_key"].clear()
        sold = sales.group_by(key).agg(last.max().fill_null(0))
        return sold.filter(~key.is_in(described.implode()), last < 1000 * self.imported_at)["item_key"]


def read_listing(session: Session, view: TableView) -> Listing:
    """A shop may sell on several platforms, so an export takes the place only of its own platform's."""
    files = select(ImportRow).where(view.of("items").condition).order_by(SHOWN_AT)
    by_platform: dict[str, set[int]] = {}
    ever, imported_at = set[int](), 0.0
    for file in session.scalars(files).all():
        if name := file.report and file.report["layout"].get("export"):
            keys, before = set(keys_in_import(session, file.id)), by_platform.get(name, set())
            by_platform[name] = keys if is_complete(name) or len(keys & before) >= MOST * len(before) else keys | before
            ever, imported_at = ever | keys, file.created_at
    listed = frozenset[int]().union(*by_platform.values())
    return Listing(listed, frozenset(ever - listed), imported_at, any(map(is_complete, by_platform)))
