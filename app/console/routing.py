"""Routes that check the session and the request's origin before the body is read, and answer errors with a page."""

from collections.abc import AsyncIterator
from typing import Annotated, ClassVar, final

from fastapi import APIRouter, Depends, Query, Request, Response
from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect

from app.console import session
from app.console.rendering import go_to, render
from app.formats.read.options import MAX_UPLOAD_BYTES
from app.services.common.paging import Paging
from app.web.guards import GuardedRoute, Handler
from app.web.problems import as_problem
from app.web.requests import limited

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
ROWS = 25


class PageRoute(GuardedRoute):
    public: ClassVar[bool] = False
    max_bytes: ClassVar[int] = 8 * 2**20

    @final
    async def guard(self, request: Request, handle: Handler) -> Response:
        try:
            if request.method != "GET":
                session.require_own_page(request)
            if self.public or await session.is_signed_in(request):
                response = await handle(limited(request, self.max_bytes))
            else:
                response = go_to("sign-in", then=session.page_of(request))
        except ClientDisconnect:
            raise
        except Exception as error:
            problem = as_problem(error)
            response = render("problem", problem=problem, status=problem.status)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response


class PublicRoute(PageRoute):
    public = True


class UploadRoute(PageRoute):
    max_bytes = MAX_UPLOAD_BYTES


def router(route_class: type[PageRoute] = PageRoute) -> APIRouter:
    return APIRouter(prefix="/console", route_class=route_class, include_in_schema=False)


async def _posted(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_files=1, max_fields=5000, max_part_size=PageRoute.max_bytes) as form:
        yield form


async def _rows(offset: Annotated[int, Query(ge=0, le=2**31 - 1)] = 0) -> Paging:
    return Paging(offset=offset, limit=ROWS)


Posted = Annotated[FormData, Depends(_posted)]
Rows = Annotated[Paging, Depends(_rows)]
