"""How many lines each customer, item and day has now. Every change keeps them up, so no count reads the lines."""

from collections.abc import Sequence
from typing import Literal

import polars as pl
from sqlalchemy import BigInteger, ColumnElement, Integer, Select, cast, delete, func, literal, select, true
from sqlalchemy.orm import Session

from app.services.datasets.attributes import KeyRange
from app.services.datasets.merging import DAY
from app.storage.bulk import LAST_KEY, is_among, read_frame, read_in_pages, rows_of
from app.storage.database import upsert
from app.storage.tables import tallies

Subject = Literal["users", "items", "days"]
SUBJECTS: dict[Subject, pl.Expr] = {
    "users": pl.col("customer_key"),
    "items": pl.col("item_key"),
    "days": pl.col("timestamp") // DAY,
}
SLICE_LINES = 250_000
NO_KEYS = pl.DataFrame(schema={"key": pl.Int32, "lines": pl.Int64})


class Changes:
    """What a change adds to the tallies, summed up whenever enough lines have gathered."""

    def __init__(self) -> None:
        self._summed, self._lines = dict.fromkeys(SUBJECTS, NO_KEYS), list[pl.DataFrame]()

    def count(self, lines: pl.DataFrame, sign: int) -> None:
        self._lines.append(
            lines.select(**{name: key.cast(pl.Int32) for name, key in SUBJECTS.items()}, lines=pl.lit(sign, pl.Int64))
        )
        if sum(each.height for each in self._lines) > 4 * SLICE_LINES:
            self._sum_up()

    def _sum_up(self) -> None:
        lines, self._lines = self._lines, []
        for name, before in self._summed.items():
            self._summed[name] = summed([before, *(each[name, "lines"].rename({name: "key"}) for each in lines)])

    def save(self, session: Session, generation: int) -> None:
        """The caller holds the dataset's lock."""
        self._sum_up()
        for subject, changes in self._summed.items():
            for some in changes.sort("key").iter_slices(SLICE_LINES):
                _add(session, generation, subject, dict(some.iter_rows()))
        self._summed = dict.fromkeys(SUBJECTS, NO_KEYS)


def _add(session: Session, generation: int, subject: Subject, lines: dict[int, int]) -> None:
    given = rows_of(session, lines)
    rows = select(literal(generation), literal(subject), cast(given.c.key, Integer), cast(given.c.value, BigInteger))
    insert = upsert(session, tallies).from_select(tallies.c.keys(), rows.where(true()))  # SQLite's parser needs a WHERE
    session.execute(
        insert.on_conflict_do_update(
            index_elements=tallies.primary_key, set_={"lines": tallies.c.lines + insert.excluded.lines}
        )
    )
    if fewer := [key for key, change in lines.items() if change < 0]:
        session.execute(
            delete(tallies).where(
                _of(generation, subject), is_among(session, tallies.c.key, fewer), tallies.c.lines == 0
            )
        )


def count_by(lines: pl.DataFrame, key: pl.Expr) -> pl.DataFrame:
    return lines.group_by(key=key.cast(pl.Int32)).agg(lines=pl.len().cast(pl.Int64)).drop_nulls()


def summed(frames: list[pl.DataFrame]) -> pl.DataFrame:
    totals = pl.concat(frames).lazy().group_by("key").agg(pl.col("lines").sum())
    return totals.filter(pl.col("lines") != 0, pl.col("key").is_not_null()).collect(engine="in-memory")


def keys(generation: int, subject: Subject) -> Select[int]:
    return select(tallies.c.key).where(_of(generation, subject))


def among(session: Session, generation: int, customers: Sequence[int]) -> list[int]:
    """Those of these customers who have lines."""
    theirs = tallies.c.key.between(min(customers, default=0), max(customers, default=0)) & is_among(
        session, tallies.c.key, customers
    )
    return list(session.scalars(keys(generation, "users").where(theirs)))


def lines_in(session: Session, generation: int) -> int:
    return int(session.scalar(select(func.sum(tallies.c.lines)).where(_of(generation, "items"))) or 0)


def lines_by_day(session: Session, generation: int) -> pl.DataFrame:
    """Columns `day` and `lines`."""
    days = read_frame(session, select(*tallies.c["key", "lines"]).where(_of(generation, "days")))
    return days.select(day=pl.col("key").cast(pl.Date), lines="lines")


def lines_by_customer(session: Session, generation: int) -> pl.DataFrame:
    return read_in_pages(session, select(*tallies.c["key", "lines"]).where(_of(generation, "users")), tallies.c.key)


def customer_ranges(session: Session, generation: int, slices: int = 1) -> list[KeyRange]:
    return ranges_of(lines_by_customer(session, generation), slices)


def ranges_of(customers: pl.DataFrame, slices: int = 1) -> list[KeyRange]:
    """Ranges of so many `slices` each, from the customers' `key` and `lines`. Together they cover every key."""
    ranked = customers.sort("key").with_columns(range=(pl.col("lines").cum_sum() - 1) // (slices * SLICE_LINES))
    starts = [0, *ranked.filter(pl.col("range").is_first_distinct())["key"][1:]]
    return [(start, following - 1) for start, following in zip(starts, [*starts[1:], LAST_KEY + 1], strict=True)]


def _of(generation: int, subject: Subject) -> ColumnElement[bool]:
    return (tallies.c.generation_id == generation) & (tallies.c.subject == subject)
