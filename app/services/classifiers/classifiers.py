"""Create, read and delete classifiers, and ask for their training."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import select, union
from sqlalchemy.orm import Session

from app.engine.classify.report import Report
from app.engine.classify.settings import Recipe
from app.engine.classify.settings import Settings as SearchSettings
from app.errors import BadInput, NotFound
from app.services.common.fields import Id, Name
from app.services.common.folders import Folder
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked
from app.services.jobs import subjects
from app.services.jobs.jobs import Job, enqueue
from app.services.jobs.schedules import Schedule
from app.storage.backend import Backend
from app.storage.tables import ClassifierRow, CustomerRow, DatasetRow, JobRow

WITHHELD = "(withheld until refitted)"


def _required_files(session: Session) -> dict[str, str]:
    return {
        f"{FOLDER.name}/{row.model_uid}/{file}": f"classifier {row.name!r}"
        for row in session.scalars(select(ClassifierRow).where(ClassifierRow.model_uid.is_not(None)))
        for file in ("model.npz", "numbers.npz")
    }


# A model's folder is named after the token of the job that wrote it.
FOLDER = Folder("classifiers", lambda: union(select(ClassifierRow.model_uid), select(JobRow.token)), _required_files)


class ClassifierSettings(SearchSettings):
    dataset: Id = Field(examples=["visits"])
    table: Literal["interactions", "items", "users"] = "interactions"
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
    outdated: bool = Field(description="Whether that model was trained with other settings than these.")
    next_run_at: datetime | None


class Trained(BaseModel):
    """What the stored model was fitted from."""

    settings: ClassifierSettings
    recipe: Recipe
    sources: dict[str, tuple[str, str]]  # the table and column of each feature
    headings: dict[str, str] = {}  # what the file called each feature that is stored under another name


class TrainingReport(BaseModel):
    version: int
    target: str | None
    features: list[str]
    headings: dict[str, str] = Field(description="What the file called each feature that is stored under another name.")
    table: str
    report: Report


def put_classifier(backend: Backend, name: str, settings: ClassifierSettings) -> Classifier:
    with backend.db.write() as session:
        dataset = subjects.dataset_named(session, settings.dataset)
        if "target" not in settings.model_fields_set and settings.table == "interactions":
            if dataset.kind != "ratings":
                raise BadInput(
                    "Purchases have no rating to predict. Name a `target` column, or send null for clusters."
                )
            settings = settings.model_copy(update={"target": "rating"})
        return _show(subjects.save(session, ClassifierRow, name, dataset, settings.model_dump(mode="json")))


def _show(row: ClassifierRow) -> Classifier:
    then, now = (
        ClassifierSettings(**each).model_dump(exclude={"schedule"})
        for each in (row.trained["settings"] if row.trained else row.settings, row.settings)
    )
    state = {"version": row.version, "outdated": then != now, "next_run_at": row.next_run_at}
    return Classifier(**row.settings | state, name=row.name)


def get_classifier(backend: Backend, name: str) -> Classifier:
    with backend.db.read() as session:
        return _show(find(session, ClassifierRow, name))


def list_classifiers(backend: Backend, paging: Paging) -> Page[Classifier]:
    with backend.db.read() as session:
        return paging.of_query(session, select(ClassifierRow).order_by(ClassifierRow.name), _show)


def classifier_names(backend: Backend) -> list[str]:
    return subjects.list_names(backend, ClassifierRow)


def delete_classifier(backend: Backend, name: str) -> None:
    with backend.db.write() as session:
        subjects.remove(session, find_locked(session, ClassifierRow, name))


def queue_training(backend: Backend, name: str) -> Job:
    return subjects.queue_run(backend, ClassifierRow, name)


def find_trained(session: Session, name: str) -> tuple[ClassifierRow, Trained]:
    row = find(session, ClassifierRow, name)
    if row.trained is None:
        raise NotFound(f"Classifier {name!r} has no model yet. POST to its /trainings to make one.")
    return row, Trained(**row.trained)


def rename_users(report: Report, names: Mapping[Any, int | str]) -> None:
    """Replace each user in the report's scores, and drop those that `names` lacks. In storage a user is a key."""
    for scores in _user_scores(report):
        scores[:] = [each.model_copy(update={"user": names[each.user]}) for each in scores if each.user in names]


def users_in(report: Report) -> set[int | str]:
    return {each.user for scores in _user_scores(report) for each in scores}


def _user_scores(report: Report) -> list[list[Any]]:
    return [report.test.users, report.paper_tables.users if report.paper_tables else []]


def get_report(backend: Backend, name: str) -> TrainingReport:
    with backend.db.read() as session:
        row, trained = find_trained(session, name)
        report = Report.model_validate(row.report)
        listed = select(CustomerRow).where(CustomerRow.key.in_(users_in(report))).filter_by(suppressed_at=None)
        rename_users(report, {customer.key: customer.id for customer in session.scalars(listed) if customer.id})
    return TrainingReport(
        version=row.version,
        table=trained.settings.table,
        target=trained.settings.target,
        features=list(trained.sources),
        headings=trained.headings,
        report=report,
    )


def forget_customers(backend: Backend, session: Session, dataset: DatasetRow, keys: Collection[int]) -> None:
    trained = select(ClassifierRow).filter_by(dataset_id=dataset.id).where(ClassifierRow.trained.is_not(None))
    for classifier in session.scalars(trained).all():
        drop_model(backend, session, classifier, keys)


def drop_model(backend: Backend, session: Session, classifier: ClassifierRow, erased: Collection[int]) -> None:
    """A fitted tree cannot forget one row, so a model that may have seen erased customers is refitted."""
    settings, report = Trained.model_validate(classifier.trained).settings, Report.model_validate(classifier.report)
    if settings.table == "items":
        return
    rename_users(report, {key: key for key in users_in(report) if key not in erased})
    # A class name may be an erased customer's own value, so all are hidden until the refit scores the model again.
    if settings.target and (settings.table, settings.target.lower()) != ("interactions", "rating"):
        report.test.classes = [WITHHELD] * len(report.test.classes)
    if classifier.model_uid:
        backend.cache.drop(classifier.model_uid)
    classifier.model_uid, classifier.report = None, report.model_dump(mode="json")
    enqueue(session, "refit", classifier.dataset_id, classifier.name, {})
