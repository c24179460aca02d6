"""HCC-Learn classifiers."""

from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from app.api.routing import IsAdmin, ReaderRoute, rendered, router
from app.services.classifiers import classifiers, inference
from app.services.classifiers.classifiers import Classifier, ClassifierSettings, TrainingReport
from app.services.classifiers.inference import Cell
from app.services.common.fields import Strict
from app.services.common.paging import Page
from app.services.jobs import jobs
from app.web.requests import Named, Paged, Stores

admin = router("classifiers")
readers = router("classifiers", ReaderRoute)
ONE = "/classifiers/{classifier:id}"


class Rows(Strict):
    rows: list[dict[str, Cell]] = Field(
        max_length=100_000,
        description="Column values, or just `user` and `item`.",
        examples=[[{"user": "U1077", "item": "135085"}]],
    )


@admin.get("/classifiers")
def list_classifiers(backend: Stores, paging: Paged) -> Page[Classifier]:
    return classifiers.list_classifiers(backend, paging)


@admin.put(ONE)
def put_classifier(backend: Stores, classifier: Named, settings: ClassifierSettings) -> Classifier:
    """Create it, or replace its settings. They shape the next training."""
    return classifiers.put_classifier(backend, classifier, settings)


@admin.get(ONE)
def get_classifier(backend: Stores, classifier: Named) -> Classifier:
    return classifiers.get_classifier(backend, classifier)


@admin.delete(ONE, status_code=204)
def delete_classifier(backend: Stores, classifier: Named) -> None:
    classifiers.delete_classifier(backend, classifier)


@admin.post(f"{ONE}/trainings", status_code=202)
def train(backend: Stores, classifier: Named) -> jobs.Job:
    """When the job succeeds, the new model answers."""
    return jobs.submit(backend, classifiers.queue_training(backend, classifier))


@admin.get(f"{ONE}/report")
def get_report(backend: Stores, classifier: Named) -> TrainingReport:
    """The winner's scores on untouched rows, and the leaderboard."""
    return classifiers.get_report(backend, classifier)


@readers.post(f"{ONE}/predictions", response_model=inference.Classifications)
def classify(backend: Stores, classifier: Named, body: Rows) -> Response:
    return rendered(inference.classify(backend, classifier, body.rows))


@readers.get(f"{ONE}/users/{{user:id}}/top", response_model=inference.TopItems)
def get_top_items(
    admin: IsAdmin,
    backend: Stores,
    classifier: Named,
    user: Named,
    n: Annotated[int, Query(ge=1, le=1000)] = 10,
    wanted: Annotated[str | None, Query(alias="class", description="Rank by the chance of this class.")] = None,
) -> Response:
    """The best items among those that the user has not rated. A reader key gets at most 20."""
    return rendered(inference.top_items(backend, classifier, user, n, wanted, admin=admin))
