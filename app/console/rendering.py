"""Templates, addresses, and how figures are written."""

import math
import re
from datetime import datetime
from itertools import pairwise
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from app.console import charts
from app.console.forms import Form
from app.services.common.paging import Page


def url(*parts: object, **query: object) -> str:
    path = "/".join(quote(str(part), safe="") for part in parts)
    given = urlencode({name: value for name, value in query.items() if value is not None})
    return f"/console/{path}{'?' if given else ''}{given}"


def go_to(*parts: object, **query: object) -> Response:
    return RedirectResponse(url(*parts, **query), 303)


def render(template: str, form: Form | None = None, status: int = 200, **context: Any) -> Response:
    form = form or Form()
    page = _templates.get_template(f"{template}.html").render(form=form, **context)
    return HTMLResponse(page, 422 if form.faults else status)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def prose(message: str) -> Markup:
    """A service's message, with what it puts between backticks set as code."""
    parts = re.split(r"`([^`]*)`", message)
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


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


_templates = Environment(
    loader=PackageLoader("app.console"),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"url": url, "page_numbers": page_numbers, "bubbles": charts.bubbles, "centred": charts.centred}
_templates.filters |= {
    "counted": counted,
    "figure": figure,
    "day": day,
    "prose": prose,
    "percent": charts.percent,
    "minute": lambda moment: f"{day(moment)}, {moment:%H:%M %Z}",
}
