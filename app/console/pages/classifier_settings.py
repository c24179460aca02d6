"""Choose what a classifier predicts, and from which columns."""

from fastapi import Response

from app.console.edits import guarded, if_outdated
from app.console.forms import REFUSALS, Form
from app.console.pages.classifiers import ONE, train_classifier
from app.console.rendering import render
from app.console.routing import Posted, router
from app.services.classifiers import classifiers
from app.services.classifiers.classifiers import ClassifierSettings
from app.services.classifiers.columns import Columns, list_columns
from app.services.common.fields import BadField, Name
from app.services.datasets import datasets
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
ROW_NOUNS = {"users": "customer", "items": "item"}
CHOICES = ("goal", "features", "search")


@pages.get("/new-classifier")
def new_classifier_page(backend: Stores, dataset: Name = "") -> Response:
    if not dataset:
        return render("classifier_form", name="", dataset="", datasets=datasets.dataset_kinds(backend))
    return _page(backend, Form(), dataset)


@pages.post("/new-classifier")
def create_classifier(backend: Stores, posted: Posted, dataset: Name = "") -> Response:
    return _save_and_train(backend, Form(posted), "", {"dataset": dataset})


@pages.get(f"{ONE}/settings")
def classifier_settings_page(backend: Stores, classifier: Named) -> Response:
    present = classifiers.get_classifier(backend, classifier)
    return _page(backend, guarded(_saved_form(backend, present), CHOICES), present.dataset, classifier)


def _saved_form(backend: Backend, present: ClassifierSettings) -> Form:
    tables = list_columns(backend, present.dataset)
    columns = tables[present.table]
    attributes = [name for name, (table, _) in columns.sources.items() if table != "interactions"]
    target, *features = (
        each and columns.heading(columns.named(each) or each)
        for each in [present.target or "", *(attributes if present.features is None else present.features)]
    )
    goal = f"{present.table}:{target}"
    fields = [("goal", goal), ("ticked_for", goal), ("search", present.search)]
    return Form.of(fields + [("features", each) for each in _usable(goal, tables) if each in features])


@pages.post(f"{ONE}/settings")
def save_classifier(backend: Stores, classifier: Named, posted: Posted) -> Response:
    form, present = Form(posted), classifiers.get_classifier(backend, classifier)
    if form.text("action") != "preview" and (merged := if_outdated(form, _saved_form(backend, present), CHOICES)):
        return _page(backend, merged.with_values([("ticked_for", merged.text("goal"))]), present.dataset, classifier)
    return _save_and_train(backend, form, classifier, present.model_dump(include=set(ClassifierSettings.model_fields)))


def _save_and_train(backend: Backend, form: Form, name: str, kept: dict[str, str]) -> Response:
    if form.text("action") == "preview":
        return _page(backend, form, kept["dataset"], name)
    table, _, target = form.text("goal").partition(":")
    try:
        features = _ticked(form, list_columns(backend, kept["dataset"]))
        if not features and table != "interactions":  # those can learn from the ids alone
            raise BadField("features", "Tick at least one.")
        asked = {"table": table, "target": target or None, "features": features, "search": form.text("search")}
        settings = ClassifierSettings.model_validate(kept | asked)
        saved = classifiers.put_classifier(
            backend, name or form.new_name(classifiers.classifier_names(backend)), settings
        )
    except REFUSALS as error:
        return _page(backend, form.refused(error), kept["dataset"], name)
    return train_classifier(backend, saved.name)


def _usable(goal: str, tables: dict[str, Columns]) -> list[str]:
    table, _, target = goal.partition(":")
    return [each for each in tables[table].offered if each != target] if table in tables else []


def _ticked(form: Form, tables: dict[str, Columns]) -> list[str]:
    """A column starts ticked, also when another goal brings it into the list. An order's number teaches nothing."""
    shown, ticked = _usable(form.text("ticked_for"), tables), form.texts("features")
    left_out = [*shown, tables["interactions"].heading("order")]
    return [each for each in _usable(form.text("goal"), tables) if each in ticked or each not in left_out]


def _page(backend: Backend, form: Form, dataset: str, name: str = "") -> Response:
    tables = list_columns(backend, dataset)
    goals = _goals(tables, datasets.get_summary(backend, dataset).kind == "ratings")
    form = form.with_values([("goal", goal := form.text("goal") or next(iter(goals)))])
    form = form.with_values([("ticked_for", goal), *(("features", each) for each in _ticked(form, tables))])
    return render("classifier_form", form, name=name, dataset=dataset, goals=goals, columns=_usable(goal, tables))


def _goals(tables: dict[str, Columns], rated: bool) -> dict[str, str]:
    """What can be predicted, as `table:column`. With no column, clusters are the classes."""
    lines = tables["interactions"]
    goals = {f"interactions:{lines.heading('rating')}": "The rating that a customer gives an item"} if rated else {}
    for table in ("users", "items", "interactions"):
        columns, noun = tables[table], ROW_NOUNS.get(table, "rating" if rated else "purchase")
        own = [name for name, (source, _) in columns.offered.items() if source == table]
        goals |= {f"{table}:{each}": f"Each {noun}’s {each}" for each in own if f"{table}:{each}" not in goals}
        goals |= {f"{table}:": f"Clusters of like {noun}s"} if own else {}
    return goals
