"""Reader keys."""

from fastapi import Response

from app.console.forms import REFUSALS, Form
from app.console.rendering import go_to, render
from app.console.routing import Posted, Rows, router
from app.services.campaigns.campaigns import campaign_names
from app.services.classifiers.classifiers import classifier_names
from app.services.common.paging import Paging
from app.services.keys import keys
from app.storage.backend import Backend
from app.web.requests import Numbered, Stores

pages = router()


@pages.get("/keys")
def list_keys(backend: Stores, paging: Rows) -> Response:
    return _page(backend, Form(), paging)


@pages.post("/keys")
def create_key(backend: Stores, posted: Posted, paging: Rows) -> Response:
    form = Form(posted)
    try:
        lists = {name: form.texts(name) or None for name in ("campaigns", "classifiers")}
        new = keys.create_key(backend, keys.KeySettings(name=form.name_in("name"), **lists))
    except REFUSALS as error:
        return _page(backend, form.refused(error), paging)
    return _page(backend, Form(), paging, new)


@pages.post("/keys/{number}/revoke")
def revoke_key(backend: Stores, number: Numbered) -> Response:
    keys.revoke_key(backend, number)
    return go_to("keys")


def _page(backend: Backend, form: Form, paging: Paging, new: keys.NewKey | None = None) -> Response:
    campaigns, classifiers = sorted(campaign_names(backend)), sorted(classifier_names(backend))
    return render(
        "keys", form, page=keys.list_keys(backend, paging), new=new, campaigns=campaigns, classifiers=classifiers
    )
