"""Routers that check the key and the body's size before the body is read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.convertors import Convertor, register_url_convertor
from starlette.types import Message

from app.api.problems import PROBLEM_RESPONSES
from app.errors import TooLarge, Unauthorized
from app.formats.read.options import MAX_UPLOAD_BYTES
from app.services.fields import Name
from app.services.keys import ADMIN, Access, is_admin
from app.services.records import Paging
from app.storage.backend import Backend

MAX_JSON_BYTES = 64 * 2**20


class _IdConvertor(Convertor[str]):
    """Routing sees the path as it was sent (see `middleware`), so an encoded slash stays inside its id."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("id", _IdConvertor())


def bearer_key(request: Request) -> str:
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not key.strip():
        raise Unauthorized("Send the header `Authorization: Bearer KEY`.")
    return key.strip()


def known(access: Access | None) -> Access:
    if access is None:
        raise Unauthorized("This key is unknown or has been revoked.")
    return access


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


def limited(request: Request, most: int) -> Request:
    """The request, refused as soon as its body is known to be too large."""
    refusal = TooLarge(f"The body may hold at most {most >> 20:,} MiB.")
    if int(request.headers.get("content-length", 0)) > most:
        raise refusal
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > most:
            raise refusal
        return message

    return Request(request.scope, receive)


def router(tag: str, route_class: type[APIRoute] = GuardedRoute) -> APIRouter:
    """Its routes are for the admin unless `route_class` says otherwise."""
    return APIRouter(prefix="/v1", tags=[tag], route_class=route_class, responses=PROBLEM_RESPONSES)


def rendered(content: bytes) -> Response:
    return Response(content, media_type="application/json")


async def _backend(request: Request) -> Backend:
    return request.app.state.backend


async def _paging(
    offset: Annotated[int, Query(ge=0, le=2**31 - 1)] = 0, limit: Annotated[int, Query(ge=1, le=10_000)] = 100
) -> Paging:
    return Paging(offset=offset, limit=limit)


Paged = Annotated[Paging, Depends(_paging)]
Stores = Annotated[Backend, Depends(_backend)]
Named = Annotated[Name, Path()]
Numbered = Annotated[int, Path(ge=1, le=2**31 - 1)]
