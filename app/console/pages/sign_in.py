"""Signing in and out."""

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from app.console import session
from app.console.forms import Form
from app.console.rendering import go_to, render, url
from app.console.routing import Posted, PublicRoute, router
from app.services.keys.keys import is_admin
from app.web.requests import Stores

public, pages = router(PublicRoute), router()


@public.get("/sign-in")
def sign_in_page(then: str = "") -> Response:
    return render("sign_in", Form.of([("then", then)]))


@public.post("/sign-in")
def sign_in(request: Request, backend: Stores, posted: Posted) -> Response:
    form = Form(posted)
    if not is_admin(backend, form.text("key").strip()):
        return render("sign_in", Form(posted, {"key": "That is not the admin key."}))
    response = RedirectResponse(form.text("then") if form.text("then").startswith(url()) else url(), 303)
    session.begin(request, response)
    return response


@pages.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = go_to("sign-in")
    session.end(request, response)
    return response
