"""Templates, addresses, and how figures are written."""

import math
import re
from datetime import date, datetime
from functools import partial
from itertools import pairwise
from typing import Any
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from fastapi import Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from app.console import charts, words
from app.console.forms import Form
from app.formats.money import PriceList
from app.services.common.paging import Page


def url(*parts: object, **query: object) -> str:
    path = "/".join(quote(str(part), safe="") for part in parts)
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"/console/{path}{'?' if given else ''}{given}"


def go_to(*parts: object, **query: object) -> Response:
    return RedirectResponse(url(*parts, **query), 303)


def render(template: str, form: Form | None = None, status: int | None = None, **context: Any) -> Response:
    form = form or Form()
    page = partial(_templates.get_template(f"{template}.html").render, form=form, **context)
    if form.faults:
        page()  # the list of faults stands above the fields whose labels it needs
    return HTMLResponse(page(), status or (422 if form.faults else 200))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def prose(message: str) -> Markup:
    """A service's message in the console's words, with what is between backticks set as code."""
    parts = re.split(r"`([^`]*)`", words.reworded(message))
    return Markup().join(Markup("<code>%s</code>") % part if at % 2 else part for at, part in enumerate(parts))


def page_numbers(page: Page[Any]) -> list[int | None]:
    """The first, the last, and those around the present one. None stands for a gap."""
    last, present = max(1, math.ceil(page.total / page.limit)), page.offset // page.limit + 1
    shown = sorted(number for number in {1, present - 1, present, present + 1, last} if 1 <= number <= last)
    numbers: list[int | None] = [1]
    for before, number in pairwise(shown):
        numbers += [number] if number == before + 1 else [None, number]
    return numbers


def figure(value: float | None, spec: str = ",") -> str:
    return "–" if value is None else format(value, spec).replace("-", "−")


@pass_context
def money(context: Context, value: float) -> str:
    """In the currency of the page's shop."""
    return PriceList(context["shop"].currency, context["shop"].locale).sum(value).replace("-", "−")


def _local(context: Context, moment: datetime, zone: str | None) -> datetime:
    """In the zone given, or else in the page's. A time with no offset is the shop's own already."""
    zone = zone or context.get("zone")
    return moment.astimezone(ZoneInfo(zone)) if zone and moment.tzinfo else moment


@pass_context
def day(context: Context, moment: date, zone: str | None = None) -> str:
    moment = _local(context, moment, zone) if isinstance(moment, datetime) else moment
    return f"{moment.day} {moment:%b %Y}"


@pass_context
def minute(context: Context, moment: datetime, zone: str | None = None) -> str:
    local = _local(context, moment, zone)
    return f"{local:%a} {local.day} {local:%b %Y, %H:%M %Z}"


_templates = Environment(
    loader=PackageLoader("app.console"),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"url": url, "page_numbers": page_numbers, "bubbles": charts.bubbles, "centred": charts.centred}
_templates.globals |= {"LABELS": words.LABELS, "role_label": words.role_label}
_templates.filters |= {
    "counted": counted,
    "figure": figure,
    "money": money,
    "day": day,
    "prose": prose,
    "percent": charts.percent,
    "minute": minute,
}
