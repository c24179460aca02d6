"""Ask for an evaluation of methods on a dataset, or a back-test of how many flyers a campaign should print."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from app.errors import BadInput
from app.services.campaigns.mailing import Dates
from app.services.campaigns.settings import FlyerSize, Groups, MethodName, StrategyName
from app.services.common.fields import Number, Seed, Strict
from app.services.common.rows import find
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, DatasetRow, Document


class EvaluationSettings(Strict):
    methods: list[MethodName] = Field(
        ["cluster-and-predict", "predict-and-cluster", "best-rating"], min_length=1, max_length=10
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


@dataclass(frozen=True)
class Latest:
    """The newest job of a kind and its arguments, with the newest result, which may be an earlier job's."""

    job: jobs.Job | None
    asked: Document
    result: Document | None
    tested_at: datetime | None


def latest(backend: Backend, dataset: str, kind: str, subject: str) -> Latest:
    with backend.db.read() as session:
        newest = jobs.find_newest(session, dataset, kind=kind, subject=subject)
        done = jobs.find_newest(session, dataset, kind=kind, subject=subject, state="succeeded")
    return Latest(
        job=jobs.Job.model_validate(newest) if newest else None,
        asked=newest.arguments if newest else {},
        result=done.result if done else None,
        tested_at=jobs.Job.model_validate(done).started_at if done else None,
    )
