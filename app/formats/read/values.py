"""The reader's parsers, for values that do not come straight from a file: stored attributes and posted times."""

from collections.abc import Sequence

import polars as pl

from app.errors import BadInput
from app.formats.read.numbers import to_numbers
from app.formats.read.times import numbering_of, to_times

YES = ["yes", "y", "true", "t", "1", "1.0", "x", "ja", "oui", "si", "sí", "sì"]
NO = ["no", "n", "false", "f", "0", "0.0", "nein", "non", "nee"]
NOTHING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N", "-", "?"]
_CURRENCY = r"^([-−(]?)\s*(?:[A-Z]{0,2}\p{Sc}|[A-Z]{3}\s)\s*|\s*(?:\p{Sc}|\s[A-Z]{3}|kr\.?|zł|Kč)(\)?)$"


def parse_numbers(text: pl.Series) -> pl.Series:
    """Float64 values of an attribute column, null where a cell is not a finite number.

    Currency signs are ignored. The column's own cells tell the decimal mark; where none does, it is the point.
    """
    return to_numbers(without_currency(text), None)


def number_in(text: pl.Expr) -> pl.Expr:
    return text.map_batches(parse_numbers, return_dtype=pl.Float64)


def without_currency(text: pl.Series) -> pl.Series:
    return text.cast(pl.String).str.strip_chars().str.replace_all(_CURRENCY, "${1}${2}")


def as_written(role: str) -> str:
    """The attribute that keeps a price or an amount which is more than a number, such as `£2` or `2 for 3`."""
    return f"{role} as written"


def parse_timestamps(values: Sequence[str | int | float | None], zone: str | None = None) -> pl.Series:
    """The times of posted values: ISO text, or Unix seconds or milliseconds. None stays null."""
    text = pl.Series([None if value is None else str(value).strip() for value in values], dtype=pl.String)
    times = to_times(text, None, "compact" if numbering_of(text) == "compact" else "unix", zone)
    if len(unread := (times.is_null() & text.is_not_null()).arg_true()):
        raise BadInput(
            f"The timestamp {text[unread[0]][:60]!r} of entry {unread[0] + 1} is not a time between 1900 and 2200. "
            "Use ISO 8601, such as 2024-01-31T09:30:00Z, or Unix seconds or milliseconds."
        )
    return times
