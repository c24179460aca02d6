"""Times from text: ISO and everyday spellings, Unix time and spreadsheet day numbers. Results are naive UTC."""

from datetime import datetime, timedelta
from typing import Literal, get_args

import polars as pl

from app.formats.read.numbers import to_numbers
from app.formats.read.options import DateOrder

Numbering = Literal["unix", "spreadsheet", "compact", "digits", "days"]

TIME = pl.Datetime("ms")
_EARLIEST, _LATEST = datetime(1900, 1, 1), datetime(2200, 1, 1)
_SPREADSHEET_EPOCH = 25_569  # the day number of 1970-01-01
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:cut]: str(at) for at, name in enumerate(_MONTH_NAMES.split(), 1) for cut in (3, 4, None)}
_PART = r"[0-9]{1,4}|[a-z]{3,9}"
_SPELLED = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<a>{_PART})(?:st|nd|rd|th)?[-/., ]+"
    rf"(?<b>{_PART})(?:st|nd|rd|th)?[-/., ]+(?<c>[0-9]{{1,4}})"
    r"(?:(?:t|,? +(?:at )?)(?<hour>[0-9]{1,2})[:.](?<minute>[0-5][0-9])"
    r"(?:[:.](?<second>[0-5][0-9])(?:[.,](?<fraction>[0-9]+))?)? ?(?<half>[ap]m)?"
    r" ?(?:z|utc|gmt)? ?(?:(?<sign>[+-])(?<zone_hours>[01]?[0-9]):?(?<zone_minutes>[0-5][0-9])?"
    r"(?: [a-z]{2,5}| [+-][0-9]{2,4})?(?: m=[+-][0-9.]+)?)?)?$"  # Go writes the zone's name after its offset
)
_HAS_OFFSET = r"(?i)[0-9][:.][0-5][0-9].*?(?:z|utc|gmt|[+-][0-9]{1,2}:?[0-9]{0,2})(?: [a-z]{2,5})?(?: m=.*)?$"
_RUN_TOGETHER = r"^([0-3]?[0-9])([0-3][0-9])((?:19|20)[0-9]{2})$|^([0-9]{2})([0-3][0-9])([0-9]{2})$"
# Matches all-numeric dates that do not start with a four-digit year, and so need a date order.
NEEDS_ORDER = r"^(?:[A-Za-z]+,? )?[0-9]{1,2}[-/., ]+[0-9]{1,2}[-/., ]+[0-9]{2}"


def numbering_of(text: pl.Series, counts_days: bool = False) -> Numbering | None:
    """Infer how a column's numbers encode times, if it has any. As Unix time, the others would be in the 1970s."""
    numbers = text.cast(pl.Float64, strict=False).drop_nulls()
    if numbers.is_empty():
        return None
    if numbers.is_between(20_000, 80_000).mean() > 0.9:  # type: ignore[operator]
        return "spreadsheet"
    if counts_days and numbers.is_between(0, 20_000).all():
        return "days"
    shapes: dict[Numbering, str] = {
        "compact": r"^(19|20)\d\d(0\d|1[012])[0-3]\d(\d{4}|\d{6})?$",
        "digits": _RUN_TOGETHER,
    }
    first = text.drop_nulls().head(1000)
    return next((name for name, shape in shapes.items() if first.str.contains(shape).sum() > 0.9 * len(first)), "unix")


def parted(text: pl.Series) -> pl.Series:
    """Dates such as 01032024 as 01/03/2024, so that their order is settled like any other's."""
    return text.str.replace(_RUN_TOGETHER, "${1}${4}/${2}${5}/${3}${6}")


def has_dates(text: pl.Series, numbers_too: bool) -> bool:
    if numbers_too and numbering_of(text):
        return bool((text.cast(pl.Float64, strict=False) >= 20_000).all())
    text = text.filter(text.str.len_chars().is_between(6, 60))
    return not text.is_empty() and any(
        _from_text(text, order).count() > 0.8 * len(text) for order in get_args(DateOrder)
    )


def is_local(text: pl.Series, numbering: Numbering) -> pl.Series:
    """Whether each time is one that a clock showed, with no offset from UTC."""
    is_unix = text.cast(pl.Float64, strict=False).is_not_null() & (numbering == "unix")
    return ~(is_unix | text.str.contains(_HAS_OFFSET))


def from_local(times: pl.Series, zone: str | None) -> pl.Series:
    """As naive UTC. An hour that the clocks repeat is taken as the first, and one that they skip as the next."""
    if zone is None:
        return times
    tries = [
        each.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for each in (times, times + timedelta(hours=1))
    ]
    return tries[0].fill_null(tries[1]).dt.convert_time_zone("UTC").dt.replace_time_zone(None)


def to_times(text: pl.Series, order: DateOrder | None, numbering: Numbering, zone: str | None = None) -> pl.Series:
    """Parse times. The result is null for other text, and for a date such as 01/02/2024 if `order` is None."""
    times = _from_numbers(text, numbering)
    for usual in ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f %#z"):  # many times quicker than `_from_text`
        if times.null_count() > text.null_count():
            iso = text.set(~text.str.contains(r"^[0-9]{4}-").fill_null(False), None)
            times = times.fill_null(iso.str.to_datetime(usual, time_unit="ms", strict=False).dt.replace_time_zone(None))
    if times.null_count() > text.null_count():
        rest = text.filter(times.is_null()).drop_nulls().unique()
        times = times.fill_null(text.replace_strict(rest, _from_text(rest, order), default=None, return_dtype=TIME))
    times = times.set(~times.is_between(_EARLIEST, _LATEST).fill_null(True), None)
    return from_local(times, zone).zip_with(is_local(text, numbering).fill_null(False), times) if zone else times


def orders_possible(dates: pl.Series) -> list[DateOrder]:
    """Return the date orders that fit all these dates. The list is empty if the dates contradict each other."""
    orders: list[DateOrder] = ["day-first", "month-first"]
    parts = dates.str.extract_groups(r"(\d+)\D+\d+\D+(\d+)").struct.unnest()
    first, last = parts.to_series(0), parts.to_series(1)
    if (last.str.len_chars() == 2).all() and first.n_unique() <= last.n_unique():  # a year varies less than a day
        orders.append("year-first")
    read = {order: _from_text(dates, order).is_not_null() for order in orders}
    readable = pl.DataFrame(read).select(pl.any_horizontal(pl.all())).to_series().sum()
    return [order for order in orders if read[order].sum() == readable]


def _from_numbers(text: pl.Series, numbering: Numbering) -> pl.Series:
    if numbering == "compact":
        digits = text.set(~text.str.contains(r"^[0-9]{8}([0-9]{4}|[0-9]{6})?$").fill_null(False), None)
        return digits.str.pad_end(14, "0").str.to_datetime("%Y%m%d%H%M%S", time_unit="ms", strict=False)
    number = pl.first()
    if numbering == "digits":
        return pl.Series(dtype=TIME).clear(len(text))
    if numbering in ("spreadsheet", "days"):
        seconds = ((number - _SPREADSHEET_EPOCH * (numbering == "spreadsheet")) * 86_400).round()
        milliseconds = pl.when(number.is_between(0, 110_000)).then(seconds * 1000).otherwise(None)
        numbers = to_numbers(text, None)
    else:
        # 10^11 is the year 5138 in seconds and 1973 in milliseconds; micro- and nanoseconds follow likewise.
        size = number.abs()
        per_unit = pl.when(size < 1e11).then(1e3).when(size < 1e14).then(1.0).when(size < 1e17).then(1e-3)
        milliseconds = (number * per_unit.otherwise(1e-6)).round()
        numbers = text.cast(pl.Float64, strict=False)
    return numbers.to_frame().select(milliseconds.cast(pl.Int64, strict=False).cast(TIME)).to_series()


def _from_text(text: pl.Series, order: DateOrder | None) -> pl.Series:
    parts = text.str.normalize("NFKC").str.to_lowercase().str.extract_groups(_SPELLED).struct.unnest()
    return parts.select((_date(order).cast(TIME).cast(pl.Int64) + _clock()).cast(TIME)).to_series()


def _date(order: DateOrder | None) -> pl.Expr:
    a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
    own_order = (
        pl.when(a.is_in(list(_MONTHS)))
        .then(pl.lit("month-first"))
        .when(a.str.len_chars() == 4)
        .then(pl.lit("year-first"))
        .when(b.is_in(list(_MONTHS)) & ((c.str.len_chars() == 4) | (order != "year-first")))
        .then(pl.lit("day-first"))
        .otherwise(pl.lit(order, pl.String))
    )

    def arranged(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
        century = pl.when(year.str.len_chars() != 2).then(pl.lit("")).when(year < "69").then(20).otherwise(19)
        return pl.format("{}{}-{}-{}", century, year, month.replace(_MONTHS), day)

    return (
        pl.when(own_order == "year-first")
        .then(arranged(a, b, c))
        .when(own_order == "day-first")
        .then(arranged(c, b, a))
        .when(own_order == "month-first")
        .then(arranged(c, a, b))
        .str.to_date("%Y-%m-%d", strict=False)
    )


def _clock() -> pl.Expr:
    """Milliseconds from the date's midnight in UTC."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64).fill_null(0)

    half, hour = pl.col("half"), number("hour")
    hour = pl.when(half.is_null() & (hour < 24)).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "pm"))
    zone = (number("zone_hours") * 60 + number("zone_minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    fraction = pl.col("fraction").str.pad_end(3, "0").str.head(3).cast(pl.Int64).fill_null(0)
    return ((hour * 60 + number("minute") - zone) * 60 + number("second")) * 1000 + fraction
