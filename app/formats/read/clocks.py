"""Columns that complete a date: the time of day, and the time zone."""

from functools import cache
from zoneinfo import available_timezones

import polars as pl

from app.formats.read.columns import Columns
from app.formats.read.grid import cell
from app.formats.read.headings import key, reads_as
from app.formats.read.platforms import zone_names

_CLOCK = r"(?i)^[0-9]{1,2}:[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)? ?([ap]m)?$"
_DIGITS = "^(?:[01][0-9]|2[0-3])(?:[0-5][0-9])+$"


def time_of_day(columns: Columns, at: int) -> pl.Expr | None:
    """The column's cells as `16:31`, if they are times of day. A till may write `1631` or `163100`."""
    values = columns.values(at)
    if len(values) and values.str.contains(_CLOCK).all():
        return cell(at)
    longest = max(values.str.len_chars(), default=0)
    width = 4 if longest == 3 else longest  # five digits are more likely a spreadsheet's day number
    if (
        width in (4, 6)
        and reads_as(columns.names[at], ".*(time|zeit)")
        and values.str.zfill(width).str.contains(_DIGITS).all()
    ):
        return cell(at).str.zfill(width).str.replace_all("([0-9]{2})", "${1}:").str.strip_suffix(":")
    return None


def date_and_time(columns: Columns) -> pl.Expr:
    """The timestamp's cells, with the time of day where that stands apart."""
    day = columns.cell("timestamp")
    if (
        "timestamp" in columns.roles
        and columns.values(columns.roles["timestamp"]).str.contains("^[^:]+[-/. ][^:]+$").all()
    ):
        for at in columns.free("(order|transaction|trans|txn|sale)?time|(uhr)?zeit"):
            if (clock := time_of_day(columns, at)) is not None:
                return pl.coalesce(day + " " + clock, day)
    return day


def zone_column(columns: Columns) -> int | None:
    if "timestamp" not in columns.roles or reads_as(columns.names[columns.roles["timestamp"]], ".*utc.*"):
        return None
    return next(iter(columns.free("timezone|tz")), None)


def zone_named(name: str) -> str | None:
    """The IANA name for `Europe/London`, `London` or `Eastern Time (US & Canada)`."""
    return _zones().get(key(name))


@cache
def _zones() -> dict[str, str]:
    known = sorted(available_timezones() - {"Factory", "localtime"}, reverse=True)
    # The sign in a name such as Etc/GMT+5 is the opposite of the usual one.
    known = [zone for zone in known if not any(map(str.isdigit, zone))]
    names = {zone.rpartition("/")[2]: zone for zone in known} | {zone: zone for zone in known} | zone_names()
    return {key(name): zone for name, zone in names.items()}
