"""The jobs that train a classifier, and that refit it from its recipe."""

import io
import json
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from sqlalchemy.orm import Session

from app.engine.classify.examples import Examples
from app.engine.classify.model import Model
from app.engine.classify.report import Measure, Report
from app.engine.classify.search import refit, run_part, score, train
from app.engine.classify.settings import Recipe
from app.engine.types import within
from app.services.classifiers.classifiers import (
    FOLDER,
    WITHHELD,
    ClassifierSettings,
    Trained,
    drop_model,
    find_trained,
    rename_users,
)
from app.services.classifiers.examples import Loaded, load_examples
from app.services.common.rows import by_id, find
from app.services.datasets.ids import erased_since
from app.services.datasets.views import TableView
from app.services.jobs.context import JobContext
from app.services.jobs.parts import Part, Solver, spread
from app.services.jobs.schedules import inputs_digest
from app.storage.tables import ClassifierRow


class RefitResult(BaseModel):
    classifier: str
    version: int


class TrainingResult(RefitResult):
    recipe: Recipe
    measured_on: Measure
    notes: list[str]
    accuracy: float
    f_score: float
    baseline_accuracy: float


def run_training(context: JobContext) -> None:
    with context.backend.db.read() as session:
        before = find(session, ClassifierRow, context.job.subject)
    settings = ClassifierSettings(**before.settings)
    loaded = _load(context, settings)

    def share_out(parts: list[Part]) -> list[Any]:
        # Each part carries the settings, since the classifier's may be changed while the job runs.
        labelled = [{"settings": before.settings, "part": part} for part in parts]
        return spread(context, lambda each: run_part(loaded.examples, settings.searching, each["part"]), labelled)

    trained = train(loaded.examples, settings.searching, share_out, within(context.progress, 0.05, 0.98))
    report = trained.report
    report.notes += loaded.notes
    rename_users(report, _keys_by_index(loaded))
    _save_model(context, loaded, trained.model)
    with context.write() as session:
        classifier = by_id(session, ClassifierRow, before.id)
        classifier.built_from = inputs_digest(context.revision, before.settings)
        made_from = Trained(settings=settings, recipe=report.recipe, sources=loaded.sources, headings=loaded.headings)
        _publish(context, session, classifier, made_from, report)
        found = dict(report) | dict(report.test) | {"classifier": classifier.name, "version": classifier.version}
        context.succeed(session, TrainingResult.model_validate(found))


def part_solver(context: JobContext) -> Solver:
    @lru_cache(1)
    def examples(settings: str) -> Examples:
        return _load(context, ClassifierSettings.model_validate_json(settings)).examples

    def solve(each: Part) -> Any:
        searching = ClassifierSettings(**each["settings"]).searching
        return run_part(examples(json.dumps(each["settings"])), searching, each["part"])

    return solve


def run_refit(context: JobContext) -> None:
    """Fit the same recipe on today's rows, after an erasure or an upgrade of scikit-learn."""
    with context.backend.db.read() as session:
        before, trained = find_trained(session, context.job.subject)
        report = Report.model_validate(before.report)
    loaded, searching = _load(context, trained.settings), trained.settings.searching
    if WITHHELD in report.test.classes:
        report.test, keys = score(loaded.examples, searching, trained.recipe), _keys_by_index(loaded)
        for each in report.test.users:
            each.user = keys[int(each.user)]
    _save_model(context, loaded, refit(loaded.examples, searching, trained.recipe))
    with context.write() as session:
        classifier = by_id(session, ClassifierRow, before.id)
        if classifier.version == before.version:  # otherwise a training ended meanwhile, and its model stays
            _publish(context, session, classifier, trained.model_copy(update={"sources": loaded.sources}), report)
        context.succeed(session, RefitResult(classifier=classifier.name, version=classifier.version))


def _load(context: JobContext, settings: ClassifierSettings) -> Loaded:
    context.progress(0, "reading the dataset")
    return load_examples(context.backend, TableView(context.dataset, context.revision), settings)


def _keys_by_index(loaded: Loaded) -> dict[int, int]:
    return dict(enumerate(loaded.vocabularies["users"].table["key"])) if loaded.vocabularies else {}


def _save_model(context: JobContext, loaded: Loaded, model: Model) -> None:
    folder, files = f"{FOLDER.name}/{context.token}", context.backend.files
    files.put(f"{folder}/model.npz", io.BytesIO(model.to_bytes()))
    keys = {table: each.table["key"].to_numpy() for table, each in loaded.vocabularies.items()}
    files.write_arrays(f"{folder}/numbers.npz", keys)


def _publish(
    context: JobContext, session: Session, classifier: ClassifierRow, trained: Trained, report: Report
) -> None:
    erased = {customer.key for customer in erased_since(session, classifier.dataset, context.revision)}
    classifier.model_uid, classifier.version = context.token, classifier.version + 1
    classifier.trained, classifier.report = trained.model_dump(mode="json"), report.model_dump(mode="json")
    if erased:
        drop_model(context.backend, session, classifier, erased)
