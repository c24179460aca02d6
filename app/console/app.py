"""The console: pages under /console, which call the same services as the API."""

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

from app.console.rendering import go_to
from app.console.routing import router
from app.errors import NotFound
from app.web.guards import routers_in

elsewhere = router()


@elsewhere.get("/{rest:path}")
def no_such_page() -> Response:
    raise NotFound("There is no page at this address.")


def add_console(app: FastAPI) -> None:
    app.mount("/console/static", StaticFiles(packages=[("app.console", "static")]))
    app.mount("/console/fonts", StaticFiles(packages=[("app.formats.write", "fonts")]))  # the flyers' own type
    for pages in (*routers_in("app.console.pages"), elsewhere):
        app.include_router(pages)
    for path in ("/", "/console"):
        app.add_api_route(path, lambda: go_to(), include_in_schema=False)
