"""A classifier: its leaderboard, its predictions, and a customer's top items."""

from typing import Any

from fastapi import Response

from app.console.forms import REFUSALS, Form
from app.console.pages.suggestions import one_item
from app.console.rendering import go_to, render
from app.console.routing import Posted, Rows, router
from app.errors import BadInput, Unavailable
from app.services.classifiers import classifiers, inference
from app.services.classifiers.inference import Classifications, TopItems
from app.services.common.paging import Paging
from app.services.datasets.sample import sample_of
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
ONE = "/classifiers/{classifier:id}"
CANDIDATES_A_PAGE, TOP = 10, 10
ROW = "row:"  # before the name of a column whose value is to be typed


@pages.get("/classifiers")
def list_classifiers(backend: Stores, paging: Rows) -> Response:
    return render("classifiers", page=classifiers.list_classifiers(backend, paging))


@pages.get(ONE)
def show_classifier(backend: Stores, classifier: Named, paging: Rows) -> Response:
    return _page(backend, classifier, paging, Form())


@pages.post(f"{ONE}/prediction")
def predict(backend: Stores, classifier: Named, posted: Posted, paging: Rows) -> Response:
    form, dataset = Form(posted), classifiers.get_classifier(backend, classifier).dataset
    try:
        if not (row := {name.removeprefix(ROW): text for name, text in form.given(*form.values).items()}):
            raise BadInput("Fill in an id, or at least one column.")
        if "item" in row:
            row["item"] = one_item(sample_of(backend, dataset), row["item"], f"{ROW}item")
        answer = Classifications.model_validate_json(inference.classify(backend, classifier, [dict(row)]))
    except (*REFUSALS, Unavailable) as error:
        return _page(backend, classifier, paging, form.refused(error))
    unknown = inference.unknown_ids(backend, dataset, row)
    return _page(backend, classifier, paging, form, prediction=answer.predictions[0], unknown=unknown)


@pages.post(f"{ONE}/top")
def rank_items(backend: Stores, classifier: Named, posted: Posted, paging: Rows) -> Response:
    form = Form(posted)
    try:
        answer = inference.top_items(backend, classifier, form.name_in("user"), TOP, form.text("class") or None)
    except (*REFUSALS, Unavailable) as error:
        return _page(backend, classifier, paging, form.refused(error, near="user"))
    top, dataset = TopItems.model_validate_json(answer), classifiers.get_classifier(backend, classifier).dataset
    titles = inference.titles_of(backend, dataset, [each.item for each in top.items])
    return _page(backend, classifier, paging, form, top=top, titles=titles)


def _page(backend: Backend, name: str, paging: Paging, form: Form, **answers: Any) -> Response:
    present = classifiers.get_classifier(backend, name)
    trained = classifiers.get_report(backend, name) if present.version else None
    return render(
        "classifier",
        form,
        classifier=present,
        trained=trained,
        page=trained and Paging(offset=paging.offset, limit=CANDIDATES_A_PAGE).of_list(trained.report.leaderboard),
        job=jobs.last_job(backend, present.dataset, "training", name),
        **answers,
    )


@pages.post(f"{ONE}/trainings")
def train_classifier(backend: Stores, classifier: Named) -> Response:
    jobs.submit(backend, classifiers.queue_training(backend, classifier))
    return go_to("classifiers", classifier)


@pages.post(f"{ONE}/delete")
def delete_classifier(backend: Stores, classifier: Named) -> Response:
    classifiers.delete_classifier(backend, classifier)
    return go_to("classifiers")
