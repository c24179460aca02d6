"""The API's route classes, which check the key of every API request."""

from asyncio import Future
from typing import Annotated, Any, ClassVar, final

from fastapi import APIRouter, Depends, Request, Response

from app.errors import Unauthorized
from app.formats.read.options import MAX_UPLOAD_BYTES
from app.services.keys.keys import identify_readers, is_admin, require_access
from app.web.guards import GuardedRoute, Handler
from app.web.problems import PROBLEM_RESPONSES
from app.web.requests import limited

MAX_JSON_BYTES = 64 * 2**20


class AdminRoute(GuardedRoute):
    for_readers: ClassVar[bool] = False
    max_bytes: ClassVar[int] = MAX_JSON_BYTES

    def read_ahead(self, request: Request, admin: bool) -> Future[Any] | None:
        """A route may start a read here, which shares the key check's trip. It is dropped if the key is refused."""

    @final
    async def guard(self, request: Request, handle: Handler) -> Response:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (key := key.strip()):
            raise Unauthorized("Send the header `Authorization: Bearer KEY`.")
        state, names = request.app.state, request.path_params
        admin = request.scope["admin"] = is_admin(state.backend, key)
        ahead = request.scope["read_ahead"] = self.read_ahead(request, admin)
        try:
            if not admin:
                # Only the live edition is published.
                names_edition = request.scope["query_string"] and "edition" in request.query_params
                published = self.for_readers and not names_edition
                access = await state.batcher.ask(identify_readers, key)
                require_access(access, published, names.get("campaign"), names.get("classifier"))
        except BaseException:
            if ahead and not ahead.cancel():
                ahead.exception()  # or asyncio would log it as never retrieved
            raise
        return await handle(request if request.method == "GET" else limited(request, self.max_bytes))


class ReaderRoute(AdminRoute):
    for_readers = True


class UploadRoute(AdminRoute):
    max_bytes = MAX_UPLOAD_BYTES


def router(tag: str, route_class: type[AdminRoute] = AdminRoute) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=route_class, responses=PROBLEM_RESPONSES)


def rendered(content: bytes) -> Response:
    return Response(content, media_type="application/json")


async def _is_admin(request: Request) -> bool:
    return request.scope["admin"]


IsAdmin = Annotated[bool, Depends(_is_admin)]
