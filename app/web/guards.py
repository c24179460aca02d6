"""Every route checks who is asking before it reads the body. A server with any other route refuses to start."""

from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, final

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.routing import APIRoute, iter_route_contexts

Handler = Callable[[Request], Coroutine[Any, Any, Response]]
PUBLIC_PATHS = {"/", "/console", "/console/static", "/console/fonts", "/healthz", "/readyz"}
PUBLIC_PATHS |= {"/openapi.json", "/docs", "/docs/oauth2-redirect", "/static-offline-docs"}


class GuardedRoute(APIRoute):
    async def guard(self, request: Request, handle: Handler) -> Response:
        """Refuse the request, or pass it to `handle`."""
        raise NotImplementedError

    def endpoint_handler(self) -> Handler:
        return super().get_route_handler()

    @final
    def get_route_handler(self) -> Handler:
        return partial(self.guard, handle=self.endpoint_handler())


def routers_in(package: str) -> Iterator[APIRouter]:
    """The routers of all its modules, so that a new file of routes is served without being listed."""
    for module in iter_modules(import_module(package).__path__, f"{package}."):
        yield from (each for each in vars(import_module(module.name)).values() if isinstance(each, APIRouter))


def require_guards(app: FastAPI) -> None:
    for route in iter_route_contexts(app.routes):
        is_guarded = getattr(type(route.original_route), "get_route_handler", None) is GuardedRoute.get_route_handler
        if not is_guarded and route.path not in PUBLIC_PATHS:
            raise TypeError(f"The route {route.path} has no guard. Put it on a router of the API or the console.")
