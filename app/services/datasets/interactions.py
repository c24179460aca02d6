"""Read the interactions that count. `changes.py` writes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import polars as pl
from sqlalchemy import ColumnElement, CompoundSelect, delete, false, or_, select, union_all
from sqlalchemy.orm import Session

from app.engine.types import Kind
from app.services.datasets import tallies
from app.services.datasets.attributes import KeyRange
from app.services.datasets.merging import DAY
from app.services.datasets.namesakes import products_by_namesake
from app.services.datasets.views import TableView
from app.services.datasets.zones import local
from app.storage.bulk import is_among, read_ahead, read_frame
from app.storage.database import Database
from app.storage.tables import DatasetRow, GenerationRow, ImportRow, interactions

PERIOD = 32 * DAY
UNDATED = 0  # the period of ratings, and of purchases with no time
FIRST_PERIOD = 1000  # that of 1970, so that every period since 1900 is above zero
Customers = KeyRange | list[int]
Times = tuple[int, int]  # in milliseconds, both ends included


def period_of(kind: Kind) -> pl.Expr:
    dated = pl.col("timestamp") // PERIOD + FIRST_PERIOD if kind == "purchases" else pl.lit(None)
    return dated.fill_null(UNDATED).cast(pl.Int32).alias("period")


def shelf(period: Any) -> Any:
    """Where a period's lines are kept if they did not count on arrival. Only an undo reads them."""
    return -1 - period


def with_shelves(periods: list[int]) -> list[int]:
    return [*periods, *map(shelf, periods)]


def periods_of(generation: GenerationRow, kind: Kind = "purchases", during: Times | None = None) -> list[int]:
    periods = sorted(map(int, generation.periods))
    if during is None or kind == "ratings":
        return periods
    first, last = (time // PERIOD + FIRST_PERIOD for time in during)
    return [period for period in periods if first <= period <= last]


def stored_in(session: Session, generation: int, periods: Iterable[int], customers: Customers) -> ColumnElement[bool]:
    """Selects rows by the leading columns of the primary key."""
    key, listed = interactions.c.customer_key, list(periods)
    if not (listed and customers):
        return false()
    # The range lets PostgreSQL use the index even before it has statistics of new rows.
    found = (
        (interactions.c.generation_id == generation)
        & interactions.c.period.in_(listed)
        & key.between(min(customers), max(customers))
    )
    return found if isinstance(customers, tuple) else found & is_among(session, key, customers)


def changes_after(view: TableView) -> CompoundSelect[int]:
    """The ids of the imports and undos whose work the view does not see."""
    ours = select(ImportRow.id).filter_by(dataset_id=view.dataset.id, table_name="interactions")
    unfinished = ours.where(ImportRow.shown_at.is_(None), ImportRow.id.is_distinct_from(view.pending))
    return union_all(ours.where(ImportRow.shown_at > view.revision), unfinished)


def counts_in(view: TableView) -> ColumnElement[bool]:
    later, removed_by = changes_after(view), interactions.c.removed_by
    return interactions.c.added_by.not_in(later) & or_(removed_by.is_(None), removed_by.in_(later))


def delete_customers(session: Session, dataset: DatasetRow, keys: list[int]) -> None:
    """Delete their lines from every generation, also those that do not count. The caller holds the dataset's lock."""
    for generation in session.scalars(select(GenerationRow).filter_by(dataset_id=dataset.id)).all():
        lines = Interactions(TableView.current(dataset), generation).read(session, keys)
        changes = tallies.Changes()
        changes.count(lines.cast({"timestamp": pl.Int64}), -1)
        changes.save(session, generation.id)
        periods = with_shelves(periods_of(generation))
        session.execute(delete(interactions).where(stored_in(session, generation.id, periods, keys)))


@dataclass(frozen=True)
class Interactions:
    """The lines that count in one revision."""

    view: TableView
    generation: GenerationRow
    zone: str | None = None  # times are read as its clocks showed them
    read_as: dict[int, int] = field(default_factory=dict)  # the keys of items that stand for others

    @classmethod
    def of(cls, session: Session, view: TableView) -> Self:
        return cls(view, view.generation(session), view.dataset.time_zone, products_by_namesake(session, view))

    def present(self, columns: Iterable[str]) -> list[str]:
        """Those of these receipt columns that some import has."""
        return [name for name in columns if name in self.generation.columns]

    def read(
        self, session: Session, customers: Customers, columns: Sequence[str] = (), during: Times | None = None
    ) -> pl.DataFrame:
        """`customer_key`, `item_key`, `value`, `timestamp` and the `columns`, in any order."""
        periods = periods_of(self.generation, self.view.dataset.kind, during)
        query = select(*interactions.c["customer_key", "item_key", "value", "timestamp", *columns])
        query = query.where(stored_in(session, self.generation.id, periods, customers), counts_in(self.view))
        lines = read_frame(session, query.where(interactions.c.timestamp.between(*during)) if during else query)
        lines = lines.with_columns(pl.col("item_key").replace(self.read_as)) if self.read_as else lines
        return lines.with_columns(local(pl.col("timestamp"), self.zone).cast(pl.Datetime("ms")))

    def ranges(self, session: Session, during: Times | None = None) -> list[KeyRange]:
        """Ranges of customers, each of which has one slice's worth of lines in those times."""
        slices = 1
        if during:
            days = tallies.lines_by_day(session, self.generation.id)
            wanted = days.filter(pl.col("day").to_physical().is_between(during[0] // DAY, during[1] // DAY))
            slices = max(1, int(days["lines"].sum()) // (int(wanted["lines"].sum()) + 1))
        return tallies.customer_ranges(session, self.generation.id, slices)

    def slices(
        self,
        db: Database,
        columns: Sequence[str] = (),
        during: Times | None = None,
        ranges: list[KeyRange] | None = None,
    ) -> Iterator[pl.DataFrame]:
        """The lines of one range of customers after another, so that memory stays bounded."""

        def read(customers: KeyRange) -> pl.DataFrame:
            with db.read() as session:
                return self.read(session, customers, columns, during)

        if ranges is None:
            with db.read() as session:
                ranges = self.ranges(session, during)
        return read_ahead(read, ranges)
