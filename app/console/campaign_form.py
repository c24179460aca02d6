"""A campaign's settings as form fields, and back."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

from app.console.forms import FieldFault, Form, as_number, join_list, split_list
from app.services.campaigns.settings import CampaignSettings

PLAIN = (
    *("groups", "flyer_size", "method", "strategy", "seed"),
    *("rules.min_run", "rules.most_repeated", "rules.dormant_days", "rules.hit_weight"),
)
TICKS = ("rules.cap_similar_titles", "rules.count_repeats")
LISTS = ("rules.pinned", "rules.items.exclude", "rules.merchandise", "rules.not_about_post")
SHARES = ("holdout.no_flyer", "holdout.single_flyer")
CONDITIONS = ("rules.items.where", "rules.customers.where")
LIMITS, LIMIT_COLUMNS = "rules.limits", ("attribute", "value", "least", "most")
LIST_TESTS = ("one_of", "none_of")
NOT_SHOWN = {
    "rules.items.only": "the list of allowed items",
    "rules.customers.only": "the list of customers to mail",
    "rules.customers.exclude": "the list of customers to leave out",
}
# The last three fields of a cron expression.
REPEATS = {
    "* * *": "Every day",
    **{
        f"* * {day[:3].upper()}": f"Every {day}day" for day in ("Mon", "Tues", "Wednes", "Thurs", "Fri", "Satur", "Sun")
    },
    "1 * *": "On the first of the month",
}
CUSTOM = "custom"


def to_form(settings: CampaignSettings) -> Form:
    return Form.of(_fields(_dump(settings)))


def from_form(form: Form, present: CampaignSettings) -> CampaignSettings:
    """Only what was edited changes, so whatever the form cannot show exactly stays as it is."""
    settings, before = _dump(present), _settings(to_form(present))
    for path, value in _settings(form).items():
        if value != before[path]:
            *parents, last = path.split(".")
            reduce(getitem, parents, settings)[last] = value
    return CampaignSettings.model_validate(settings)


def not_shown(settings: CampaignSettings) -> list[str]:
    dumped = _dump(settings)
    return [label for path, label in NOT_SHOWN.items() if _at(dumped, path)]


def _dump(settings: CampaignSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(CampaignSettings.model_fields))


def _at(settings: dict[str, Any], path: str) -> Any:
    return reduce(getitem, path.split("."), settings)


def _fields(settings: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    yield from ((path, _at(settings, path)) for path in PLAIN)
    yield from ((path, "on") for path in TICKS if _at(settings, path))
    yield from ((path, join_list(_at(settings, path))) for path in LISTS)
    yield from ((path, f"{100 * _at(settings, path):g}") for path in SHARES)
    for path in CONDITIONS:
        yield from _condition_fields(path, _at(settings, path))
    for limit in _at(settings, LIMITS):
        shown = limit | {"least": limit["least"] or None}
        yield from ((f"{LIMITS}.{column}", shown[column]) for column in LIMIT_COLUMNS)
    yield from _schedule_fields(settings["schedule"] or {"cron": "", "time_zone": "UTC"})


def _condition_fields(path: str, conditions: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    """A row for each test: a condition with two tests means the same as two conditions."""
    for condition in conditions:
        for test, value in condition.items():
            if test != "attribute" and value is not None:
                yield f"{path}.attribute", condition["attribute"]
                yield f"{path}.test", test
                yield f"{path}.value", join_list(value) if test in LIST_TESTS else value


def _schedule_fields(schedule: dict[str, str]) -> Iterator[tuple[str, Any]]:
    cron = schedule["cron"]
    simple = re.fullmatch(r"(\d+) (\d+) (.+)", cron)
    if simple and simple[3] in REPEATS:
        repeat, time = simple[3], f"{int(simple[2]):02}:{int(simple[1]):02}"
    else:
        repeat, time = cron and CUSTOM, "06:00"
    yield from ((f"schedule.{name}", value) for name, value in (schedule | {"repeat": repeat, "time": time}).items())


def _settings(form: Form) -> dict[str, Any]:
    return {
        **{path: form.text(path).strip() or None for path in PLAIN},
        **{path: bool(form.text(path)) for path in TICKS},
        **{path: form.listed(path) for path in LISTS},
        **{path: _share(form, path) for path in SHARES},
        **{path: _conditions(form, path) for path in CONDITIONS},
        LIMITS: [
            {column: cell for column, cell in zip(LIMIT_COLUMNS, row, strict=True) if cell}
            for row in form.rows(LIMITS, *LIMIT_COLUMNS)
            if any(row)
        ],
        "schedule": _schedule(form),
    }


def _share(form: Form, path: str) -> float:
    percent = form.number(path) or 0
    if isinstance(percent, str) or not 0 <= percent <= 50:
        raise FieldFault(path, "Give a percentage from 0 to 50.")
    return percent / 100


def _conditions(form: Form, path: str) -> list[dict[str, Any]]:
    return [
        {"attribute": attribute, test: (split_list(value) or None) if test in LIST_TESTS else as_number(value)}
        for attribute, test, value in form.rows(path, "attribute", "test", "value")
        if attribute or value
    ]


def _schedule(form: Form) -> dict[str, str] | None:
    repeat = form.text("schedule.repeat")
    if not repeat:
        return None
    hour, _, minute = form.text("schedule.time").partition(":")
    simple = " ".join([minute.removeprefix("0"), hour.removeprefix("0"), repeat])
    cron = form.text("schedule.cron") if repeat == CUSTOM else simple
    return {"cron": cron, "time_zone": form.text("schedule.time_zone")}
