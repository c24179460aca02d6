"""A campaign's settings as form fields, and back."""

from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from app.console import edits
from app.console import setting_kinds as kinds
from app.console.edits import Edits, Values
from app.console.forms import Form
from app.console.words import LABELS
from app.errors import BadInput
from app.services.campaigns.settings import CampaignSettings

FIELDS: dict[str, kinds.Kind] = {
    **dict.fromkeys(("groups", "flyer_size", "method", "strategy", "seed", "rules.min_run"), kinds.PLAIN),
    **dict.fromkeys(("rules.most_repeated", "rules.dormant_days", "rules.hit_weight", "rules.max_pieces"), kinds.PLAIN),
    **dict.fromkeys(("rules.cap_similar_titles", "rules.count_repeats"), kinds.TICK),
    **dict.fromkeys(("rules.offers_only", "holdout.standing"), kinds.TICK),
    **dict.fromkeys(("rules.pinned", "rules.items.exclude", "rules.merchandise"), kinds.LIST),
    **dict.fromkeys(("rules.household", "rules.not_about_post"), kinds.TICKS),
    **dict.fromkeys(("holdout.no_flyer", "holdout.single_flyer"), kinds.percent(50, empty=0)),
    **dict.fromkeys(("rules.items.where", "rules.customers.where"), kinds.CONDITIONS),
    "rules.never": kinds.NEVER,
    "rules.limits": kinds.rows("attribute", "value", "least", "most", required=("attribute",)),
    "rules.reach": kinds.rows("item", "at_least"),
    "rules.sections": kinds.rows("attribute", "value", "count"),
    "rules.stocked": kinds.optional(customers=kinds.PLAIN, items=kinds.PLAIN),
    "dates": kinds.optional(starts=kinds.PLAIN, ends=kinds.PLAIN),
    "timing": kinds.optional(lead_days=kinds.PLAIN, length_days=kinds.PLAIN),
    "costs": kinds.optional(per_piece=kinds.NUMBER, per_version=kinds.NUMBER, margin=kinds.percent(100)),
    "schedule": kinds.SCHEDULE,
}
NOT_SHOWN = ("rules.items.only", "rules.customers.only", "rules.customers.exclude")


def to_form(settings: CampaignSettings, time_zone: str | None = None) -> Form:
    """`time_zone` is the one that a new schedule starts with."""
    return edits.opened_with(_fields(settings, time_zone), as_shown(settings))


def _fields(settings: CampaignSettings, time_zone: str | None = None) -> Form:
    dumped = _dump(settings)
    dumped["schedule"] = dumped["schedule"] or {"cron": "", "time_zone": time_zone or "UTC"}
    return Form.of(pair for path, kind in FIELDS.items() for pair in kind.write(path, _at(dumped, path)))


def values_in(form: Form) -> Values:
    return {path: kind.read(form, path) for path, kind in FIELDS.items()}


def as_shown(settings: CampaignSettings) -> Values:
    """None for one that the form would refuse, such as a list of values that an erasure has emptied."""
    form, values = _fields(settings), dict.fromkeys(FIELDS)
    for path, kind in FIELDS.items():
        with suppress(BadInput):
            values[path] = kind.read(form, path)
    return values


def edits_in(form: Form, present: CampaignSettings) -> Edits:
    return edits.edits_in(form, values_in(form), as_shown(present))


def changed(present: CampaignSettings, values: Values) -> CampaignSettings:
    """Only these settings change, so whatever the form cannot show exactly stays as it is."""
    settings = _dump(present)
    for path, value in values.items():
        *parents, last = path.split(".")
        reduce(getitem, parents, settings)[last] = value + _intricate(present) if path == "rules.never" else value
    return CampaignSettings.model_validate(settings)


def not_shown(settings: CampaignSettings) -> list[str]:
    dumped = _dump(settings)
    lists = [LABELS[path].lower() for path in NOT_SHOWN if _at(dumped, path)]
    return lists + ["“Never send” rules with several conditions"] * bool(_intricate(settings))


def _intricate(settings: CampaignSettings) -> list[dict[str, Any]]:
    return [each for each in _dump(settings)["rules"]["never"] if not kinds.fits_a_row(each)]


def _dump(settings: CampaignSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(CampaignSettings.model_fields))


def _at(settings: dict[str, Any], path: str) -> Any:
    return reduce(getitem, path.split("."), settings)
