"""Create, read and delete classifiers, and ask for their training."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select, update

from app.engine.classify.report import Report
from app.engine.classify.settings import Settings as SearchSettings
from app.errors import BadInput, NotFound
from app.formats.read.options import TableName
from app.services.common.fields import Id, Name
from app.services.common.records import Page, Paging, find, find_locked, page_of
from app.services.jobs import subjects as recipes
from app.services.jobs.jobs import Job, enqueue
from app.services.jobs.schedules import Schedule
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import classifiers, customers

FOLDER = "classifiers"
WITHHELD = "(withheld until refitted)"


class ClassifierSettings(SearchSettings):
    dataset: Id = Field(examples=["visits"])
    table: TableName = "interactions"
    target: Name | None = Field(
        None,
        description="The column to predict; for ratings, `rating` unless given. With null, clusters are the classes.",
        examples=["rating"],
    )
    features: list[Name] | None = Field(
        None,
        max_length=1000,
        description="The columns to learn from. By default all attributes, but none that come with an interaction.",
        examples=[None],
    )
    schedule: Schedule | None = None

    @property
    def searching(self) -> SearchSettings:
        return SearchSettings(**self.model_dump(include=set(SearchSettings.model_fields)))


class Classifier(ClassifierSettings):
    name: str
    version: int = Field(description="Of the model that answers; 0 before the first training.")
    next_run_at: datetime | None


class TrainingReport(BaseModel):
    version: int
    target: str | None
    features: list[str]
    report: Report


def put_classifier(backend: Backend, name: str, settings: ClassifierSettings) -> Classifier:
    with backend.db.write() as connection:
        dataset = recipes.dataset_named(connection, settings.dataset)
        if "target" not in settings.model_fields_set and settings.table == "interactions":
            if dataset.kind != "ratings":
                raise BadInput(
                    "Purchases have no rating to predict. Name a `target` column, or send null for clusters."
                )
            settings = settings.model_copy(update={"target": "rating"})
        return _show(recipes.save(connection, classifiers, name, dataset, settings.model_dump(mode="json")))


def _show(row: Record) -> Classifier:
    return Classifier(**row.settings, name=row.name, version=row.version, next_run_at=row.next_run_at)


def get_classifier(backend: Backend, name: str) -> Classifier:
    with backend.db.read() as connection:
        return _show(find(connection, classifiers, name))


def list_classifiers(backend: Backend, paging: Paging) -> Page[Classifier]:
    with backend.db.read() as connection:
        return page_of(connection, select(classifiers).order_by(classifiers.c.name), paging, _show)


def delete_classifier(backend: Backend, name: str) -> None:
    with backend.db.write() as connection:
        recipes.remove(connection, classifiers, find_locked(connection, classifiers, name), ("training", "refit"))


def queue_training(backend: Backend, name: str) -> Job:
    return recipes.queue_run(backend, classifiers, name)


def find_trained(connection: Connection, name: str) -> Record:
    """Without its report, which is long."""
    row = find(connection, classifiers, name, without="report")
    if row.trained is None:
        raise NotFound(f"Classifier {name!r} has no model yet. POST to its /trainings to make one.")
    return row


def user_lists(report: dict[str, Any]) -> Iterator[list[dict[str, Any]]]:
    """A report's lists of scores by user. In storage, `user` there is the customer's number."""
    yield report["test"]["users"]
    if report["paper_tables"]:
        yield report["paper_tables"]["users"]


def drop_models(backend: Backend, connection: Connection, dataset: Record, erased: Collection[int]) -> None:
    """A fitted tree cannot forget one row, so each model that may have seen these customers is refitted."""
    trained = select(classifiers).where(classifiers.c.dataset_id == dataset.id, classifiers.c.trained.is_not(None))
    for row in connection.execute(trained).all():
        drop_model(backend, connection, row, erased)


def drop_model(backend: Backend, connection: Connection, classifier: Record, erased: Collection[int]) -> None:
    settings, report = classifier.trained["settings"], classifier.report
    if settings["table"] == "items":
        return
    for scores in user_lists(report):
        scores[:] = [each for each in scores if each["user"] not in erased]
    # A class may be a value that only they had. The refit tests the model again, and names the classes that remain.
    if settings["target"] and (settings["table"], settings["target"].lower()) != ("interactions", "rating"):
        report["test"]["classes"] = [WITHHELD] * len(report["test"]["classes"])
    if classifier.model_uid:
        backend.cache.drop(classifier.model_uid)
    connection.execute(
        update(classifiers).where(classifiers.c.id == classifier.id).values(model_uid=None, report=report)
    )
    enqueue(connection, "refit", classifier.dataset_id, classifier.name, {})


def get_report(backend: Backend, name: str) -> TrainingReport:
    with backend.db.read() as connection:
        find_trained(connection, name)
        row = find(connection, classifiers, name)
        for scores in user_lists(row.report):
            listed = customers.c.id.in_([each["user"] for each in scores]) & customers.c.suppressed_at.is_(None)
            ids = {found.id: found.name for found in connection.execute(select(customers).where(listed))}
            scores[:] = [each | {"user": ids[each["user"]]} for each in scores if each["user"] in ids]
    trained = row.trained
    return TrainingReport(
        version=row.version, target=trained["settings"]["target"], features=list(trained["sources"]), report=row.report
    )
