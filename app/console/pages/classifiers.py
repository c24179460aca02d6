"""Set up a classifier, train it, and read its leaderboard."""

from fastapi import Response

from app.console.forms import REFUSALS, Form, join_list
from app.console.rendering import go_to, render
from app.console.routing import Posted, Rows, router
from app.services.classifiers import classifiers
from app.services.classifiers.classifiers import ClassifierSettings
from app.services.common.fields import Name
from app.services.common.paging import Paging
from app.services.datasets import datasets
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
ONE = "/classifiers/{classifier:id}"
CANDIDATES_A_PAGE = 10
ROW_NOUNS = {"users": "customer", "items": "item"}


@pages.get("/classifiers")
def list_classifiers(backend: Stores, paging: Rows) -> Response:
    return render("classifiers", page=classifiers.list_classifiers(backend, paging))


@pages.get("/new-classifier")
def new_classifier_page(backend: Stores, dataset: Name = "") -> Response:
    return _form_page(backend, Form(), dataset)


@pages.post("/new-classifier")
def create_classifier(backend: Stores, posted: Posted, dataset: Name = "") -> Response:
    form = Form(posted)
    try:
        name = form.new_name(classifiers.classifier_names(backend))
        return _save_and_train(backend, name, form, {"dataset": dataset})
    except REFUSALS as error:
        return _form_page(backend, form.refused(error), dataset)


@pages.get(f"{ONE}/settings")
def classifier_settings_page(backend: Stores, classifier: Named) -> Response:
    present = classifiers.get_classifier(backend, classifier)
    goal, features = f"{present.table}:{present.target or ''}", join_list(present.features or [])
    form = Form.of([("goal", goal), ("features", features), ("search", present.search)])
    return _form_page(backend, form, present.dataset, classifier)


@pages.post(f"{ONE}/settings")
def save_classifier(backend: Stores, classifier: Named, posted: Posted) -> Response:
    form, present = Form(posted), classifiers.get_classifier(backend, classifier)
    try:
        kept = present.model_dump(include=set(ClassifierSettings.model_fields))
        return _save_and_train(backend, classifier, form, kept)
    except REFUSALS as error:
        return _form_page(backend, form.refused(error), present.dataset, classifier)


def _save_and_train(backend: Backend, name: str, form: Form, kept: dict[str, object]) -> Response:
    table, _, target = form.text("goal").partition(":")
    asked = {"table": table, "target": target or None, "features": form.listed("features") or None}
    settings = ClassifierSettings.model_validate(kept | asked | {"search": form.text("search")})
    classifiers.put_classifier(backend, name, settings)
    return train_classifier(backend, name)


def _form_page(backend: Backend, form: Form, dataset: str, name: str = "") -> Response:
    if not dataset:
        return render("classifier_form", name=name, dataset=dataset, datasets=datasets.dataset_kinds(backend))
    return render("classifier_form", form, name=name, dataset=dataset, goals=_goals(backend, dataset))


def _goals(backend: Backend, dataset: str) -> dict[str, str]:
    """What can be predicted, as `table:column`. With no column, clusters are the classes."""
    rated = datasets.get_summary(backend, dataset).kind == "ratings"
    goals = {"interactions:rating": "The rating that a customer gives an item"} if rated else {}
    for table, columns in reversed(datasets.attribute_names(backend, dataset).items()):
        noun = ROW_NOUNS.get(table, "rating" if rated else "purchase")
        goals |= {f"{table}:{column}": f"Each {noun}’s {column}" for column in columns}
        goals |= {f"{table}:": f"Clusters of like {noun}s"} if columns else {}
    return goals


@pages.get(ONE)
def show_classifier(backend: Stores, classifier: Named, paging: Rows) -> Response:
    present = classifiers.get_classifier(backend, classifier)
    trained = classifiers.get_report(backend, classifier) if present.version else None
    return render(
        "classifier",
        classifier=present,
        trained=trained,
        page=trained and Paging(offset=paging.offset, limit=CANDIDATES_A_PAGE).of_list(trained.report.leaderboard),
        job=jobs.last_job(backend, present.dataset, "training", classifier),
    )


@pages.post(f"{ONE}/trainings")
def train_classifier(backend: Stores, classifier: Named) -> Response:
    jobs.submit(backend, classifiers.queue_training(backend, classifier))
    return go_to("classifiers", classifier)


@pages.post(f"{ONE}/delete")
def delete_classifier(backend: Stores, classifier: Named) -> Response:
    classifiers.delete_classifier(backend, classifier)
    return go_to("classifiers")
