"""Times are stored in UTC. Days, and times with no offset, are those of the dataset's zone."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

import polars as pl

from app.storage.tables import DatasetRow


def zone_of(dataset: DatasetRow) -> tzinfo:
    return ZoneInfo(dataset.time_zone) if dataset.time_zone else UTC


def local(milliseconds: pl.Expr, zone: str | None) -> pl.Expr:
    """What the zone's clocks showed, also as milliseconds since 1970."""
    if zone is None:
        return milliseconds
    return (
        milliseconds.cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(zone).dt.replace_time_zone(None).cast(pl.Int64)
    )


def milliseconds_of(moment: datetime) -> int:
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(milliseconds=1)


def span_of(first: date, last: date, zone: tzinfo) -> tuple[int, int]:
    """The first and last millisecond of these days."""
    return milliseconds_of(datetime.combine(first, time.min, zone)), milliseconds_of(
        datetime.combine(last, time.max, zone)
    )
