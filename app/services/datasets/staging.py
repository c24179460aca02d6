"""A file's lines with keys for their ids, put in the order of their customers through temporary files."""

import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from app.formats.read.table import Table
from app.services.datasets import tallies
from app.services.datasets.customers import Buyers
from app.services.datasets.ids import ID_ROWS, assign_keys
from app.services.jobs.context import JobContext
from app.storage.bulk import in_background
from app.storage.tables import IdRow

RUN_BYTES = 2**26  # of lines that are sorted in memory
IDS_AT_ONCE = 20_000


class KeyAssigner:
    """Turns ids into keys. It asks the database only about ids that the file has not had before."""

    def __init__(self, context: JobContext, model: type[IdRow]) -> None:
        self._context, self.model = context, model
        self._codes = pl.Categorical(pl.Categories.random())
        self._known = pl.Series(dtype=self._codes)  # the nth has the code n
        self.keys = pl.Series(dtype=pl.Int32)
        self._analyse_at = IDS_AT_ONCE

    @property
    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"key": self.keys, "id": self._known.cast(pl.String)})

    def __call__(self, ids: pl.Series) -> pl.Series:
        coded = ids.rechunk().cast(self._codes)
        new = coded.filter(coded.to_physical() >= len(self.keys)).unique()
        new = new.gather(new.to_physical().arg_sort())
        assert new.is_empty() or new.to_physical()[-1] == len(self.keys) + len(new) - 1, "the codes have a gap"
        for start in range(0, len(new), IDS_AT_ONCE):
            some = new.slice(start, IDS_AT_ONCE)
            with self._context.write() as session:
                keys = assign_keys(session, self.model, self._context.dataset, some.to_list())
            self._known.append(some)
            self.keys.extend(pl.Series(keys, dtype=pl.Int32))
            if len(self.keys) >= self._analyse_at:
                self._context.backend.db.analyse(self.model.__table__)
                self._analyse_at *= 4
        return self.keys.gather(coded.to_physical())


class StagedLines:
    """Reads the whole file at once, so a fault anywhere in it stops the import before a line is written."""

    def __init__(self, context: JobContext, table: Table) -> None:
        self.assigners = {name: KeyAssigner(context, model) for name, model in ID_ROWS.items()}
        self._hash, self._is_hashed = hashlib.sha256(), context.dataset.kind == "purchases"
        self._paths: list[Path] = []
        customers, self.buyers, self.cancelled = tallies.NO_KEYS, Buyers(), 0
        for run in in_background(self._runs(table)):
            keys = {
                "customer_key": self.assigners["users"](run["user"]),
                "item_key": self.assigners["items"](run["item"]),
            }
            lines = run.drop("user", "item").with_columns(pl.col("timestamp").cast(pl.Int64), **keys)
            self.cancelled += lines["cancelled"].count() if "cancelled" in lines else 0
            if context.dataset.kind == "purchases":
                self.buyers.add(lines, table.layout.extras)
            self._paths.append(Path(tempfile.gettempdir()) / f"lines-{len(self._paths)}.parquet")
            lines = lines.sort("customer_key", maintain_order=True)
            lines.write_parquet(self._paths[-1], compression="lz4", row_group_size=2**15)
            customers = tallies.summed([customers, tallies.count_by(lines, pl.col("customer_key"))])
            context.progress(0.4 * table.share_read, "reading the file")
        self._customers, self.count = customers, int(customers["lines"].sum())

    def _runs(self, table: Table) -> Iterator[pl.DataFrame]:
        batches: list[pl.DataFrame] = []
        for batch in table.batches():
            if self._is_hashed and batch.select(_is_anonymous(batch.columns).any()).item():
                told = batch.select("user", "item", "value", "timestamp", extra=None)
                self._hash.update(told.write_csv(include_header=False).encode())
            batches.append(batch)
            if sum(each.estimated_size() for each in batches) > RUN_BYTES:
                yield pl.concat(batches)
                batches = []
        if batches:
            yield pl.concat(batches)

    def count_outside(self, times: tuple[int, int]) -> int:
        within = pl.scan_parquet(self._paths, glob=False).select(pl.col("timestamp").is_between(*times).sum())
        return self.count - within.collect(engine="streaming").item()

    def by_customer(self) -> Iterator[pl.DataFrame]:
        """Slices that each hold all the lines of their customers. A customer's lines stay in the file's order."""
        key, everything = pl.col("customer_key"), pl.scan_parquet(self._paths, glob=False)
        if self._is_hashed:
            anonymous = _is_anonymous(everything.collect_schema().names())
            everything = everything.with_columns(
                fingerprint=pl.when(anonymous).then(fingerprint(self._hash.hexdigest()))
            )
        for wide in tallies.ranges_of(self._customers, slices=2):
            lines = everything.filter(key.is_between(*wide)).collect()
            for narrow in tallies.ranges_of(self._customers.filter(pl.col("key").is_between(*wide))):
                yield lines.filter(key.is_between(*narrow))


def fingerprint(digest: str) -> int:
    return int(digest[:15], 16)


def _is_anonymous(columns: list[str]) -> pl.Expr:
    """Whether a line has neither a time nor an order number. Only its file then tells it from an equal purchase."""
    return pl.all_horizontal(pl.col(name).is_null() for name in ("timestamp", "order") if name in columns)
