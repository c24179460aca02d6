"""The HTTP application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.api import lookups
from app.api.batching import Batcher
from app.api.middleware import Envelope
from app.storage.backend import Backend
from app.web import problems
from app.web.guards import require_guards, routers_in


def create_app(backend: Backend) -> FastAPI:
    app: FastAPI = FastAPIOffline(
        title="flyerkit",
        version=version("flyerkit"),
        summary="Decides which N flyers a shop prints, and who gets which.",
        lifespan=_lifespan,
        redoc_url=None,
        redirect_slashes=False,
        # FastAPI's own telemetry would record paths, which hold customers' ids.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.backend = backend
    app.state.batcher = Batcher(backend)
    # Routes are tried in order, so the busiest comes first.
    for router in sorted(routers_in("app.api"), key=lambda router: router is not lookups.direct):
        app.include_router(router)
    problems.install(app)
    app.add_middleware(Envelope)
    _document_keys(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    require_guards(app)
    yield


def _document_keys(app: FastAPI) -> None:
    """Add the bearer key to the OpenAPI document. FastAPI does not know of it, since the guards check it."""
    describe = app.openapi

    def with_keys() -> dict[str, Any]:
        document = describe()
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        return document | {"security": [{"key": []}]}

    app.openapi = with_keys  # type: ignore[method-assign]
