"""What the API and the console both need of a request."""

from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import Depends, Path, Query, Request
from starlette.convertors import Convertor, register_url_convertor
from starlette.types import Message

from app.errors import TooLarge
from app.services.common.fields import Name
from app.services.common.paging import Paging
from app.storage.backend import Backend


class _IdConvertor(Convertor[str]):
    """Routing sees the path as it was sent (see `middleware`), so an encoded slash stays inside its id."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("id", _IdConvertor())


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
