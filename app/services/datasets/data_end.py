"""The engine's notion of where the data ends, for columns of timestamps."""

from datetime import date, datetime

import polars as pl
from pydantic import BaseModel

from app.engine.data_end import last_regular_day

EXAMPLES = 5


class StrayDates(BaseModel):
    data_ends: date
    lines: int
    dates: list[date]  # the first few

    @property
    def note(self) -> str:
        return (
            f"The data is taken to end on {self.data_ends}. Lines dated well after that do not move the end: "
            f"{self.lines:,}, on {', '.join(map(str, self.dates))}{'…' if len(self.dates) == EXAMPLES else '.'}"
        )


def count_by_day(timestamps: pl.Series) -> pl.DataFrame:
    """Columns `day` and `lines`."""
    return timestamps.drop_nulls().dt.date().alias("day").value_counts(name="lines")


def last_day(lines_by_day: pl.DataFrame) -> date:
    days = lines_by_day.group_by("day").agg(pl.col("lines").cast(pl.Int64).sum()).sort("day")
    last = last_regular_day(days["day"].to_physical().to_numpy(), days["lines"].to_numpy())
    return pl.Series([last], dtype=pl.Date).item()


def stray_dates(lines_by_day: pl.DataFrame) -> StrayDates | None:
    if lines_by_day.is_empty():
        return None
    end = last_day(lines_by_day)
    late = lines_by_day.filter(pl.col("day") > end)
    dates = late["day"].unique().sort().head(EXAMPLES).to_list()
    return StrayDates(data_ends=end, lines=int(late["lines"].sum()), dates=dates) if dates else None


def data_end(timestamps: pl.Series) -> tuple[datetime | None, StrayDates | None]:
    """The latest time that is not a stray, if there are any times, and the strays."""
    if strays := stray_dates(count_by_day(timestamps)):
        timestamps = timestamps.filter(timestamps.dt.date() <= strays.data_ends)
    latest = timestamps.max()
    return latest if isinstance(latest, datetime) else None, strays
