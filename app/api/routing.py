"""The API's routes. This is the one place where keys are checked."""

from typing import Annotated, ClassVar, final

from fastapi import APIRouter, Depends, Request, Response

from app.errors import Unauthorized
from app.formats.read.options import MAX_UPLOAD_BYTES
from app.services.keys.keys import ADMIN, Access, is_admin
from app.web.guards import GuardedRoute, Handler
from app.web.problems import PROBLEM_RESPONSES
from app.web.requests import limited

MAX_JSON_BYTES = 64 * 2**20


class AdminRoute(GuardedRoute):
    for_readers: ClassVar[bool] = False
    max_bytes: ClassVar[int] = MAX_JSON_BYTES

    @final
    async def guard(self, request: Request, handle: Handler) -> Response:
        access = request.state.access = await _identify(request)
        # Only the live edition is published.
        if not self.for_readers or (request.scope["query_string"] and "edition" in request.query_params):
            access.require_admin()
        access.require_reader(request.path_params.get("campaign"), request.path_params.get("classifier"))
        return await handle(request if request.method == "GET" else limited(request, self.max_bytes))


async def _identify(request: Request) -> Access:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (key := key.strip()):
        raise Unauthorized("Send the header `Authorization: Bearer KEY`.")
    access = ADMIN if is_admin(request.app.state.backend, key) else await request.app.state.readers.ask(key)
    if access is None:
        raise Unauthorized("This key is unknown or has been revoked.")
    return access


class ReaderRoute(AdminRoute):
    for_readers = True


class UploadRoute(AdminRoute):
    max_bytes = MAX_UPLOAD_BYTES


def router(tag: str, route_class: type[AdminRoute] = AdminRoute) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=route_class, responses=PROBLEM_RESPONSES)


def rendered(content: bytes) -> Response:
    return Response(content, media_type="application/json")


async def _is_admin(request: Request) -> bool:
    return request.state.access.admin


IsAdmin = Annotated[bool, Depends(_is_admin)]
