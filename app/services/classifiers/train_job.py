"""The jobs that train a classifier, and that refit it from its recipe."""

import io
import json
from functools import lru_cache
from itertools import chain
from typing import Any

from sqlalchemy import update

from app.engine.classify.examples import Examples
from app.engine.classify.model import Model
from app.engine.classify.search import refit, run_part, score, train
from app.engine.classify.settings import Recipe
from app.engine.types import within
from app.services.classifiers.classifiers import (
    FOLDER,
    WITHHELD,
    ClassifierSettings,
    drop_model,
    find_trained,
    user_lists,
)
from app.services.classifiers.examples import Loaded, load_examples
from app.services.common.records import by_id, erased_since, find
from app.services.datasets.rows import View
from app.services.jobs.context import Run
from app.services.jobs.parts import Part, Solver, spread
from app.services.jobs.schedules import inputs_digest
from app.storage.database import Record
from app.storage.tables import classifiers


def run_training(run: Run) -> None:
    with run.backend.db.read() as connection:
        classifier = find(connection, classifiers, run.job.subject)
    settings = ClassifierSettings(**classifier.settings)
    loaded = _load(run, settings)

    def share_out(parts: list[Part]) -> list[Any]:
        # Each part carries the settings, which may be changed while the job runs.
        labelled = [{"settings": classifier.settings, "part": part} for part in parts]
        return spread(run, lambda each: run_part(loaded.examples, settings.searching, each["part"]), labelled)

    trained = train(loaded.examples, settings.searching, share_out, within(run.progress, 0.05, 0.98))
    report = trained.report.model_dump(mode="json")
    _number_users(loaded, *user_lists(report))
    result = {"recipe": report["recipe"], "measured_on": report["measured_on"], "notes": report["notes"]}
    result |= {name: report["test"][name] for name in ("accuracy", "f_score", "baseline_accuracy")}
    built_from = inputs_digest(run.job.revision, classifier.settings)
    _publish(run, classifier, settings, loaded, trained.model, result, report=report, built_from=built_from)


def part_solver(run: Run) -> Solver:
    @lru_cache(1)
    def examples(settings: str) -> Examples:
        return _load(run, ClassifierSettings.model_validate_json(settings)).examples

    def solve(each: Part) -> Any:
        searching = ClassifierSettings(**each["settings"]).searching
        return run_part(examples(json.dumps(each["settings"])), searching, each["part"])

    return solve


def run_refit(run: Run) -> None:
    """The same candidate on today's rows, after an erasure or an upgrade of scikit-learn."""
    with run.backend.db.read() as connection:
        classifier = by_id(connection, classifiers, find_trained(connection, run.job.subject).id)
    settings = ClassifierSettings(**classifier.trained["settings"])
    loaded = _load(run, settings)
    recipe, report = Recipe(**classifier.trained["recipe"]), classifier.report
    if WITHHELD in report["test"]["classes"]:
        report["test"] = score(loaded.examples, settings.searching, recipe).model_dump(mode="json")
        _number_users(loaded, report["test"]["users"])
    _publish(run, classifier, settings, loaded, refit(loaded.examples, settings.searching, recipe), {}, report=report)


def _number_users(loaded: Loaded, *lists: list[dict[str, Any]]) -> None:
    for each in chain(*lists):
        each["user"] = loaded.rosters["users"].table["number"][each["user"]]


def _load(run: Run, settings: ClassifierSettings) -> Loaded:
    run.progress(0, "reading the dataset")
    return load_examples(run.backend, View(run.dataset, run.job.revision), settings)


def _publish(
    run: Run,
    classifier: Record,
    settings: ClassifierSettings,
    loaded: Loaded,
    model: Model,
    result: dict[str, Any],
    **changes: Any,
) -> None:
    folder = f"{FOLDER}/{run.job.token}"
    run.backend.files.put(f"{folder}/model.npz", io.BytesIO(model.to_bytes()))
    numbers = {table: roster.table["number"].to_numpy() for table, roster in loaded.rosters.items()}
    run.backend.files.write_arrays(f"{folder}/numbers.npz", numbers)
    trained = {
        "settings": settings.model_dump(mode="json"),
        "recipe": model.recipe.model_dump(),
        "sources": loaded.sources,
    }
    with run.write() as connection:
        now = by_id(connection, classifiers, classifier.id)
        if (
            run.job.kind == "training" or now.version == classifier.version
        ):  # a refit gives way to a training that ended meanwhile
            changes |= {"model_uid": run.job.token, "version": now.version + 1, "trained": trained}
            connection.execute(update(classifiers).where(classifiers.c.id == now.id).values(changes))
            if erased := {each.id for each in erased_since(connection, run.dataset.id, run.job.revision)}:
                drop_model(run.backend, connection, by_id(connection, classifiers, now.id), erased)
        run.succeed(connection, {"classifier": now.name, "version": changes.get("version", now.version), **result})
