"""Ask for an evaluation of methods on a dataset, or a back-test of how many flyers a campaign should print."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field
from sqlalchemy.orm import Session

from app.errors import BadInput
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.settings import (
    DEFAULT_METHOD,
    CampaignSettings,
    Dates,
    FlyerSize,
    Groups,
    MethodName,
    StrategyName,
)
from app.services.common.fields import Number, Seed, Strict
from app.services.common.rows import by_id, find
from app.services.jobs import jobs
from app.services.jobs.schedules import inputs_digest
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, DatasetRow, Document, JobRow


class EvaluationSettings(Strict):
    methods: list[MethodName] = Field(
        [DEFAULT_METHOD, "best-rating", "predict-and-cluster", "cluster-and-predict"], min_length=1, max_length=10
    )
    groups: list[Groups] | None = Field(
        None, max_length=20, description="By default, those of 20, 50, 200 and 500 that the dataset has users for."
    )
    flyer_size: FlyerSize = 12
    strategy: StrategyName = "average"
    folds: int = Field(5, ge=2, le=20)
    seed: Seed = 0


class BacktestSettings(Dates):
    """With dates, the hidden days are as many, and lie as far ahead, as those. By default, as the campaign's timing."""

    groups: list[Groups] | None = Field(
        None,
        min_length=1,
        max_length=20,
        description="The numbers of flyers to try. By default 1, 2, 5, 10, 20 and 50.",
    )
    cost_per_version: Number | None = Field(None, ge=0, description="By default, the campaign's.", examples=[150])
    value_per_hit: Number | None = Field(
        None,
        ge=0,
        description="The margin on an extra hit. By default, the campaign's on an average line.",
        examples=[2.5],
    )


def queue_evaluation(backend: Backend, name: str, settings: EvaluationSettings) -> jobs.Job:
    with backend.db.write() as session:
        dataset = find(session, DatasetRow, name)
        if dataset.kind != "ratings":
            raise BadInput(
                f"An evaluation measures predicted ratings, and {name!r} holds purchases. Back-test a campaign instead."
            )
        return jobs.enqueue(session, "evaluation", dataset.id, name, settings.model_dump())


def queue_backtest(backend: Backend, name: str, settings: BacktestSettings) -> jobs.Job:
    with backend.db.write() as session:
        campaign = find(session, CampaignRow, name)
        return jobs.enqueue(session, "backtest", campaign.dataset_id, name, settings.model_dump(mode="json"))


def backtest_inputs(revision: int, settings: CampaignSettings) -> str:
    """A digest of what a back-test depends on. It tries its own numbers of flyers, so choosing one outdates nothing."""
    dumped = settings.model_dump(mode="json", exclude={"groups"})
    return inputs_digest(revision, dumped | {"priced_by": dumped["costs"]})


@dataclass(frozen=True)
class Latest:
    """The newest job of a kind and its arguments, with the newest result, which may be an earlier job's."""

    job: jobs.Job | None
    asked: Document
    result: Document | None = None
    tested_at: datetime | None = None
    changed_since: str | None = None  # "data" or "settings", if the result is not of today's


def latest(backend: Backend, dataset: str, kind: str, subject: str) -> Latest:
    with backend.db.read() as session:
        newest = jobs.find_newest(session, dataset, kind=kind, subject=subject)
        done = jobs.find_newest(session, dataset, kind=kind, subject=subject, state="succeeded")
        job, asked = (jobs.Job.model_validate(newest), newest.arguments) if newest else (None, {})
        if done is None:
            return Latest(job, asked)
        return Latest(job, asked, done.result, jobs.Job.model_validate(done).started_at, _changed(session, done))


def _changed(session: Session, done: JobRow) -> str | None:
    revision = by_id(session, DatasetRow, done.dataset_id).revision
    if done.revision != revision:
        return "data"
    if done.kind == "backtest" and done.result:
        settings = settings_of(find(session, CampaignRow, done.subject))
        return "settings" if done.result.get("inputs") != backtest_inputs(revision, settings) else None
    return None
