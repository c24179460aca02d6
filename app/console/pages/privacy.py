"""Customers' requests not to be mailed, or to be erased. Ids come by POST, which keeps them out of addresses."""

from collections.abc import Sequence

from fastapi import Response
from pydantic import TypeAdapter

from app.console.forms import REFUSALS, Form, split_ids
from app.console.rendering import counted, render
from app.console.routing import Posted, Rows, router
from app.errors import NotFound
from app.services.common.fields import BadField, Name
from app.services.common.paging import Paging
from app.services.datasets import datasets
from app.services.privacy import erasure, suppression
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
PRIVACY = "/datasets/{dataset:id}/privacy"


@pages.get(PRIVACY)
def privacy_page(backend: Stores, dataset: Named, paging: Rows) -> Response:
    return _page(backend, dataset, paging, Form())


@pages.post(f"{PRIVACY}/suppress")
def suppress(backend: Stores, dataset: Named, posted: Posted, paging: Rows) -> Response:
    form = Form(posted)
    try:
        if not (users := TypeAdapter(list[Name]).validate_python(split_ids(form.text("users")))):
            raise BadField("users", "Give at least one id.")
        outcome = suppression.suppress(backend, dataset, users)
    except REFUSALS as error:
        return _page(backend, dataset, paging, form.refused(error, near="users"))
    done = f"{counted(outcome.added, 'id')} added to those who are not mailed."
    return _page(backend, dataset, paging, Form(), done, outcome.unmatched)


@pages.post(f"{PRIVACY}/lift")
def lift_suppression(backend: Stores, dataset: Named, posted: Posted, paging: Rows) -> Response:
    form = Form(posted)
    try:
        suppression.lift_suppression(backend, dataset, user := form.name_in("allowed"))
    except REFUSALS as error:
        return _page(backend, dataset, paging, form.refused(error, near="allowed"))
    return _page(backend, dataset, paging, Form(), f"{user} may be mailed again.")


@pages.post(f"{PRIVACY}/erase")
def erase_customer(backend: Stores, dataset: Named, posted: Posted, paging: Rows) -> Response:
    form = Form(posted)
    datasets.get_summary(backend, dataset)  # so that NotFound below is about the customer
    try:
        erasure.erase_customer(backend, dataset, user := form.name_in("user"))
    except NotFound:
        return _page(backend, dataset, paging, form, "There was nothing to erase.", [user])
    except REFUSALS as error:
        return _page(backend, dataset, paging, form.refused(error, near="user"))
    return _page(backend, dataset, paging, Form(), f"{user} has been erased.")


def _page(
    backend: Backend, dataset: str, paging: Paging, form: Form, done: str = "", unmatched: Sequence[str] = ()
) -> Response:
    page = suppression.list_suppressed(backend, dataset, paging)
    return render("privacy", form, dataset=dataset, page=page, done=done, unmatched=unmatched)
