"""Routers that check the key and the body's size before the body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute

from app.errors import Unauthorized
from app.formats.read.options import MAX_UPLOAD_BYTES
from app.services.keys.keys import ADMIN, is_admin, known
from app.web.problems import PROBLEM_RESPONSES
from app.web.requests import limited

MAX_JSON_BYTES = 64 * 2**20


def bearer_key(request: Request) -> str:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not key.strip():
        raise Unauthorized("Send the header `Authorization: Bearer KEY`.")
    return key.strip()


class GuardedRoute(APIRoute):
    for_readers: ClassVar[bool] = False
    max_bytes: ClassVar[int] = MAX_JSON_BYTES

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            key, state = bearer_key(request), request.app.state
            access = request.state.access = (
                ADMIN if is_admin(state.backend, key) else known(await state.readers.ask(key))
            )
            if not self.for_readers or "edition" in request.query_params:  # only the live edition is published
                access.require_admin()
            access.require_reader(request.path_params.get("campaign"), request.path_params.get("classifier"))
            return await handle(limited(request, self.max_bytes))

        return guarded


class ReaderRoute(GuardedRoute):
    for_readers = True


class UploadRoute(GuardedRoute):
    max_bytes = MAX_UPLOAD_BYTES


def router(tag: str, route_class: type[APIRoute] = GuardedRoute) -> APIRouter:
    """Its routes are for the admin unless `route_class` says otherwise."""
    return APIRouter(prefix="/v1", tags=[tag], route_class=route_class, responses=PROBLEM_RESPONSES)


def rendered(content: bytes) -> Response:
    return Response(content, media_type="application/json")


async def _is_admin(request: Request) -> bool:
    return request.state.access.admin


IsAdmin = Annotated[bool, Depends(_is_admin)]
