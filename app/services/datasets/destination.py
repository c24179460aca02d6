"""What the reader is told of a dataset."""

from dataclasses import dataclass

import polars as pl
from sqlalchemy import select

from app.formats.read.destination import Destination, StoredIds
from app.formats.read.options import Role
from app.services.datasets import tallies
from app.services.datasets.attributes import listed_keys
from app.services.datasets.ids import ID_ROWS, find_keys, read_ids
from app.services.datasets.interactions import Interactions
from app.services.datasets.views import TableView
from app.storage.backend import Backend
from app.storage.bulk import is_among, read_in_pages
from app.storage.tables import DatasetRow, ItemRow
from app.storage.tables import tallies as tally_rows

_TABLES: dict[Role, tallies.Subject] = {"user": "users", "item": "items"}


def destination_of(backend: Backend, dataset: DatasetRow, replaces: bool = False) -> Destination:
    ids = DatasetIds(backend, TableView.current(dataset), replaces)
    return Destination(dataset.kind, dataset.scale, dataset.currency, dataset.time_zone, ids)


@dataclass(frozen=True)
class DatasetIds(StoredIds):
    backend: Backend
    view: TableView
    replaces: bool  # the file takes the place of its table, so the ids that are only in that table do not count

    def all(self, role: Role) -> pl.Series:
        table = _TABLES[role]
        with self.backend.db.read() as session:
            ids = read_ids(session, ID_ROWS[table], self.view.dataset)
            keys = read_in_pages(session, tallies.keys(self.view.generation(session).id, table), tally_rows.c.key)[
                "key"
            ]
            keys = keys if self.replaces else pl.concat([keys, listed_keys(session, self.view.of(table), ids["key"])])
        return ids.filter(pl.col("key").is_in(keys.implode()))["id"]

    def count_known(self, role: Role, ids: list[str]) -> int:
        table = _TABLES[role]
        with self.backend.db.read() as session:
            keys = find_keys(session, ID_ROWS[table], self.view.dataset, ids)
            keys = keys[keys >= 0]
            if not len(keys):
                return 0
            with_lines = select(
                tallies.keys(self.view.generation(session).id, table)
                .where(is_among(session, tally_rows.c.key, keys.tolist()))
                .subquery()
            )
            listed = listed_keys(session, self.view.of(table), pl.Series(keys)).to_list() if table == "items" else []
            return len({*(() if self.replaces else session.scalars(with_lines)), *listed})

    def by_title(self) -> dict[str, str]:
        """Of the items that have had the same title, the one that sold last."""
        with self.backend.db.read() as session:
            stored, ids = Interactions.of(session, self.view), read_ids(session, ItemRow, self.view.dataset)
        if not stored.present(["title"]):
            return {}
        slices = stored.slices(self.backend.db, ["title"])
        sold = pl.concat(each.group_by("title", key="item_key").agg(pl.col("timestamp").max()) for each in slices)
        return dict(
            sold.drop_nulls("title").join(ids, on="key").sort("timestamp", "id").select("title", "id").iter_rows()
        )
