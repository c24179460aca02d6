"""Every error as an RFC 9457 problem document."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from app.errors import BadInput, FlyerkitError
from app.formats.read.options import Ambiguous
from app.services.common.fields import describe_faults
from app.storage.faults import store_fault

MEDIA_TYPE = "application/problem+json"
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
log = logging.getLogger(__name__)


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Not found"])
    status: int = Field(examples=[404])
    detail: str = Field(examples=["There is no campaign named 'spring'."])
    field: str | None = Field(None, description="For a file that can be read in several ways: what settles it.")
    choices: list[str] | None = None


_DOCUMENTED = {"description": "A problem document", "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}}
PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {"4XX": _DOCUMENTED, "5XX": _DOCUMENTED}


def as_problem(error: BaseException) -> Problem:
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, FlyerkitError | OSError):  # FastAPI wraps whatever reading the body raises
            return as_problem(error.__cause__)
        return Problem(title=HTTPStatus(error.status_code).phrase, status=error.status_code, detail=str(error.detail))
    known = _in_our_words(error)
    choice = {"field": known.field, "choices": known.choices} if isinstance(known, Ambiguous) else {}
    detail = str(known).encode(errors="backslashreplace").decode()  # it may quote a lone surrogate
    return Problem.model_validate({"title": known.title, "status": known.status, "detail": detail, **choice})


def _in_our_words(error: BaseException) -> FlyerkitError:
    if isinstance(error, FlyerkitError):
        return error
    if isinstance(error, RequestValidationError):
        return BadInput(describe_faults(error.errors()))
    if fault := store_fault(error):
        log.warning("%s", fault)
        return fault
    log.error("A request failed", exc_info=error)
    return FlyerkitError("Something went wrong on our side. The log has the details, under this answer's X-Request-Id.")


def respond(error: BaseException) -> Response:
    problem = as_problem(error)
    headers = HEADERS.get(problem.status) or getattr(error, "headers", None)
    return Response(problem.model_dump_json(exclude_none=True), problem.status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    """Whatever else is raised reaches the middleware, which answers it the same way."""

    async def handle(_: Request, error: Exception) -> Response:
        return respond(error)

    for kind in (FlyerkitError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, handle)
