"""How each kind of setting is written into a form's fields, and read from them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from app.console.forms import Form, as_number, join_list, split_list
from app.services.common.fields import BadField

Fields = Iterable[tuple[str, Any]]
LIST_TESTS = ("one_of", "none_of")
SIDES = ("customers", "items")
INCOMPLETE = "Fill in the rest of this row, or remove it."
# The last three fields of a cron expression.
REPEATS = {
    "* * *": "Every day",
    **{
        f"* * {day[:3].upper()}": f"Every {day}day" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")
    },
    "1 * *": "On the first of the month",
}
CUSTOM = "custom"


class Kind(NamedTuple):
    write: Callable[[str, Any], Fields]
    read: Callable[[Form, str], Any]


PLAIN = Kind(lambda path, value: [(path, value)], lambda form, path: form.text(path).strip() or None)
NUMBER = Kind(PLAIN.write, Form.number)
TICK = Kind(lambda path, value: [(path, "on")] * value, lambda form, path: bool(form.text(path)))
TICKS = Kind(lambda path, values: [(path, each) for each in values], lambda form, path: sorted(form.texts(path)))
LIST = Kind(lambda path, values: [(path, join_list(values))], Form.listed)


def percent(most: float, empty: float | None = None) -> Kind:
    def read(form: Form, path: str) -> float | None:
        if (given := form.number(path)) is None:
            return empty
        if isinstance(given, str) or not 0 <= given <= most:
            raise BadField(path, f"Give a percentage from 0 to {most}.")
        return given / 100

    return Kind(lambda path, share: [(path, f"{100 * share:g}")], read)


def optional(**parts: Kind) -> Kind:
    """Several fields, which are all left empty for none."""

    def write(path: str, value: dict[str, Any] | None) -> Iterator[tuple[str, Any]]:
        for name, kind in parts.items():
            yield from kind.write(f"{path}.{name}", value[name]) if value else [(f"{path}.{name}", None)]

    def read(form: Form, path: str) -> dict[str, Any] | None:
        given = {name: kind.read(form, f"{path}.{name}") for name, kind in parts.items()}
        return {name: value for name, value in given.items() if value is not None} or None

    return Kind(write, read)


def rows(*columns: str, required: tuple[str, ...] | None = None) -> Kind:
    def read(form: Form, path: str) -> list[dict[str, str]]:
        filled = [{name: row[name] for name in columns if row.get(name)} for row in form.filled_rows(path).values()]
        for at, row in enumerate(filled):
            if not row.keys() >= set(required or columns):
                raise BadField(f"{path}.{at}", INCOMPLETE)
        return filled

    return Kind(lambda path, values: [(f"{path}.{name}", row[name]) for row in values for name in columns], read)


def _write_conditions(path: str, conditions: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """A row for each test: a condition with two tests means the same as two conditions."""
    for condition in conditions:
        for test, value in condition.items():
            if test != "attribute" and value is not None:
                yield f"{path}.attribute", condition["attribute"]
                yield f"{path}.test", test
                yield f"{path}.value", join_list(value) if test in LIST_TESTS else value


def _condition(row: dict[str, str], place: str, prefix: str = "") -> dict[str, Any]:
    attribute, test, text = (row.get(prefix + name, "") for name in ("attribute", "test", "value"))
    value = split_list(text) if test in LIST_TESTS else as_number(text)
    if not attribute or value in ([], None):
        raise BadField(place, INCOMPLETE)
    if isinstance(value, str) and not re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        raise BadField(place, "Give a number, or a date such as 2026-03-14.")
    return {"attribute": attribute, test: value}


def _read_conditions(form: Form, path: str) -> list[dict[str, Any]]:
    return [_condition(row, f"{path}.{at}") for at, row in enumerate(form.filled_rows(path).values())]


def fits_a_row(never: dict[str, Any]) -> bool:
    return all(len(dict(fields := list(_write_conditions("", never[side])))) == len(fields) for side in SIDES)


def _write_never(path: str, rules: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    for never in filter(fits_a_row, rules):
        for side in SIDES:
            yield from _write_conditions(f"{path}.{side}", never[side])


def _read_never(form: Form, path: str) -> list[dict[str, Any]]:
    filled = enumerate(form.filled_rows(path).values())
    return [{side: [_condition(row, f"{path}.{at}", f"{side}.")] for side in SIDES} for at, row in filled]


def _write_schedule(path: str, schedule: dict[str, str]) -> Fields:
    cron = schedule["cron"]
    simple = re.fullmatch(r"(\d+) (\d+) (.+)", cron)
    if simple and simple[3] in REPEATS:
        repeat, time = simple[3], f"{int(simple[2]):02}:{int(simple[1]):02}"
    else:
        repeat, time = cron and CUSTOM, "06:00"
    return [(f"{path}.{name}", value) for name, value in ({"repeat": repeat, "time": time} | schedule).items()]


def _read_schedule(form: Form, path: str) -> dict[str, str] | None:
    if not (repeat := form.text(f"{path}.repeat")):
        return None
    hour, _, minute = form.text(f"{path}.time").partition(":")
    if repeat != CUSTOM and not minute:
        raise BadField(f"{path}.time", "Give a time, such as 06:00.")
    simple = " ".join([minute.removeprefix("0"), hour.removeprefix("0"), repeat])
    cron = form.text(f"{path}.cron") if repeat == CUSTOM else simple
    return {"cron": cron, "time_zone": form.text(f"{path}.time_zone")}


CONDITIONS = Kind(_write_conditions, _read_conditions)
NEVER = Kind(_write_never, _read_never)
SCHEDULE = Kind(_write_schedule, _read_schedule)
