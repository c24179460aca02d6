"""Templates, addresses, and how figures are written."""

from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from app.console.forms import Form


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure(value: float | None, spec: str = ",") -> str:
    return "–" if value is None else format(value, spec).replace("-", "−")


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y}"


_templates = Environment(
    loader=PackageLoader("app.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals["url"] = url
_templates.filters |= {
    "counted": counted,
    "figure": figure,
    "day": day,
    "minute": lambda moment: f"{day(moment)}, {moment:%H:%M %Z}",
}
