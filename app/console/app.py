"""The console: pages under /console, which call the same services as the API."""

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

from app.console.pages import (
    campaigns,
    classifiers,
    datasets,
    editions,
    evaluation,
    imports,
    jobs,
    pictures,
    printing,
    sign_in,
)
from app.console.rendering import go_to
from app.console.routing import router
from app.errors import NotFound

elsewhere = router()
ROUTERS = (
    sign_in.public,
    sign_in.pages,
    campaigns.pages,
    editions.pages,
    datasets.pages,
    imports.pages,
    imports.uploads,
    pictures.pages,
    pictures.uploads,
    printing.pages,
    evaluation.pages,
    classifiers.pages,
    jobs.pages,
    elsewhere,
)


@elsewhere.get("/{rest:path}")
def no_such_page() -> Response:
    raise NotFound("There is no page at this address.")


def add_console(app: FastAPI) -> None:
    app.mount("/console/static", StaticFiles(packages=[("app.console", "static")]))
    app.mount("/console/fonts", StaticFiles(packages=[("app.formats.write", "fonts")]))  # the flyers' own type
    for pages in ROUTERS:
        app.include_router(pages)
    for path in ("/", "/console"):
        app.add_api_route(path, lambda: go_to(), include_in_schema=False)
