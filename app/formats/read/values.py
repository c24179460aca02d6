"""Numbers and times from text."""

from collections.abc import Sequence

import polars as pl


def parse_numbers(text: pl.Series) -> pl.Series:
    """Float64 values of an attribute column, null where a cell is not a number."""
    return text.cast(pl.Float64, strict=False)


def parse_timestamps(values: Sequence[str | int | float | None]) -> pl.Series:
    """Naive UTC times of posted values: ISO text, Unix seconds or milliseconds."""
    text = pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)
    return to_times(text)


def to_times(text: pl.Series) -> pl.Series:
    seconds = text.cast(pl.Int64, strict=False)
    if seconds.null_count() == text.null_count():
        return (seconds * 1000).cast(pl.Datetime("ms"))
    return text.str.to_datetime(time_unit="ms", time_zone="UTC").dt.replace_time_zone(None)
