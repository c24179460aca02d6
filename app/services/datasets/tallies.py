"""How many lines each customer, item and day has now. Every change keeps them up, so no count reads the lines."""

from collections.abc import Sequence
from typing import Literal

import polars as pl
from sqlalchemy import ColumnElement, Select, delete, func, select
from sqlalchemy.orm import Session

from app.services.datasets.attributes import KeyRange
from app.services.datasets.merging import DAY
from app.storage.bulk import LAST_KEY, insert_frame, is_among, read_frame, read_in_pages
from app.storage.tables import tallies

Subject = Literal["users", "items", "days"]
SUBJECTS: dict[Subject, pl.Expr] = {
    "users": pl.col("customer_key"),
    "items": pl.col("item_key"),
    "days": pl.col("timestamp") // DAY,
}
SLICE_LINES = 250_000
Counts = dict[Subject, pl.DataFrame]  # `key` and `lines`


def count(lines: pl.DataFrame, sign: int = 1) -> Counts:
    return {subject: count_by(lines, key, sign) for subject, key in SUBJECTS.items()}


def count_by(lines: pl.DataFrame, key: pl.Expr, sign: int = 1) -> pl.DataFrame:
    return lines.group_by(key=key.cast(pl.Int32)).agg(lines=sign * pl.len().cast(pl.Int64)).drop_nulls()


def no_keys() -> pl.DataFrame:
    return pl.DataFrame(schema={"key": pl.Int32, "lines": pl.Int64})


def total(counts: Sequence[Counts]) -> Counts:
    return {subject: summed([each[subject] for each in counts]) for subject in SUBJECTS}


def summed(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames).group_by("key").agg(pl.col("lines").sum()).filter(pl.col("lines") != 0)


def add(session: Session, generation: int, counts: Counts) -> None:
    """The caller holds the dataset's lock."""
    for subject, changes in counts.items():
        for some in changes.sort("key").iter_slices(SLICE_LINES):
            theirs = _of(generation, subject) & is_among(session, tallies.c.key, some["key"].to_list())
            if (before := read_frame(session, select(*tallies.c["key", "lines"]).where(theirs))).height:
                session.execute(delete(tallies).where(theirs))
                some = summed([before, some]).sort("key")
            insert_frame(session, tallies, some.with_columns(generation_id=generation, subject=pl.lit(subject)))


def keys(generation: int, subject: Subject) -> Select[int]:
    return select(tallies.c.key).where(_of(generation, subject))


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
