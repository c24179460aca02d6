"""Did the mailing pay? What its arms went on to buy."""

from dataclasses import asdict
from datetime import UTC, datetime
from itertools import combinations
from typing import get_args

import polars as pl
from pydantic import BaseModel, Field, field_validator
from sqlalchemy import select

from app.engine.evaluation.effect import compare_arms, mean_interval
from app.engine.types import Kind
from app.errors import BadInput, Conflict
from app.formats.read.values import parse_numbers
from app.services.campaigns.audience import Arm
from app.services.common.records import by_id
from app.services.datasets import rows
from app.services.datasets.data_end import data_end
from app.services.datasets.rows import View
from app.services.editions.editions import EditionSummary
from app.services.editions.flyers import open_edition
from app.services.printing.exports import read_members
from app.storage.backend import Backend
from app.storage.tables import datasets, imports


class Period(BaseModel):
    since: datetime | None = Field(
        None, description="When the flyers arrived. By default, where the edition's data ends."
    )
    until: datetime | None = Field(None, description="By default, where the data ends now.")

    @field_validator("since", "until")
    @classmethod
    def _in_range(cls, moment: datetime | None) -> datetime | None:
        if moment and not 1900 <= moment.year <= 2200:
            raise ValueError("give a time between 1900 and 2200")
        return moment


class Estimate(BaseModel):
    mean: float
    interval: tuple[float, float] | None = Field(description="95%; null with fewer than ten responses.")


class ArmResult(BaseModel):
    arm: Arm
    customers: int
    outcomes: dict[str, Estimate] = Field(
        description="Per customer: `bought` (a share), `items`, and `spend` if known."
    )


class Contrast(BaseModel):
    arm: Arm
    against: Arm
    outcome: str
    difference: float
    interval: tuple[float, float] | None
    detectable: float | None = Field(description="The smallest difference that arms of this size would usually show.")
    verdict: str = Field(examples=["better", "worse", "too small to tell"])


class Effect(BaseModel):
    edition: int
    since: datetime
    until: datetime
    arms: list[ArmResult]
    contrasts: list[Contrast]


def measure_effect(backend: Backend, name: str, number: int, period: Period) -> Effect:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        dataset = by_id(connection, datasets, campaign.dataset_id)
        people = read_members(connection, edition)
        view = View(dataset, dataset.revision)
        has_news = connection.scalar(
            select(view.batches().where(imports.c.shown_at > edition.dataset_revision).exists())
        )
    if people["arm"].n_unique() < 2:
        raise Conflict(
            f"Edition {number} held nobody out, so there is nothing to compare. Set the campaign's `holdout`."
        )
    built_until = EditionSummary(**edition.summary).data_until
    since = period.since or built_until
    if since is None:
        raise BadInput("The edition's data has no times. Import purchases with times, and set `since`.")
    lines = _lines(backend, view, since, period.until)
    only_strays = not has_news and built_until is not None and _naive(since) >= _naive(built_until)
    end = None if only_strays or lines.is_empty() else period.until or data_end(lines["timestamp"])[0]
    if end is None:
        raise Conflict(
            f"The dataset has no {dataset.kind} in the period after {since:%Y-%m-%d %H:%M}. Import the later ones."
        )
    outcomes = _outcomes(lines.filter(pl.col("timestamp") <= _naive(end)), dataset.kind)
    everyone = people.select("id", "arm").join(outcomes, left_on="id", right_on="customer_id", how="left").fill_null(0)
    measures = outcomes.columns[1:]
    arms = {arm: found for arm in get_args(Arm) if (found := everyone.filter(arm=arm)).height}
    return Effect(
        edition=number,
        since=since,
        until=_naive(end).replace(tzinfo=UTC),
        arms=[
            ArmResult(arm=arm, customers=found.height, outcomes={m: _estimate(found[m]) for m in measures})
            for arm, found in arms.items()
        ],
        contrasts=[
            Contrast(
                arm=one,
                against=other,
                outcome=m,
                **asdict(compare_arms(arms[one][m].to_numpy(), arms[other][m].to_numpy())),
            )
            for one, other in combinations(arms, 2)
            for m in measures
        ],
    )


def _estimate(values: pl.Series) -> Estimate:
    return Estimate(mean=values.to_numpy().mean(), interval=mean_interval(values.to_numpy()))


def _lines(backend: Backend, view: View, since: datetime, until: datetime | None) -> pl.DataFrame:
    """The period's lines, with what was `paid` if the receipts have prices."""
    with backend.db.read() as connection:
        priced = view.dataset.kind == "purchases" and "price" in view.extra_columns(connection)
    during = pl.col("timestamp").is_between(_naive(since), _naive(until) if until else datetime.max, closed="right")
    slices = []
    for lines in rows.read_interactions(backend.db, view, ["price"] if priced else []):
        lines = lines.filter(during)
        if priced:
            lines = lines.with_columns(paid=lines["value"] * parse_numbers(lines["extra"].struct.field("price")))
        slices.append(lines.drop("extra", strict=False))
    return pl.concat(slices)


def _outcomes(lines: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """A row for each customer who has lines. Returns count against spend."""
    bought = pl.col("item_id").filter((pl.col("value") > 0) | (kind == "ratings"))
    measures = {"bought": bought.len() > 0, "items": bought.n_unique()}
    measures |= {"spend": pl.col("paid").sum()} if "paid" in lines.columns else {}
    return lines.group_by("customer_id").agg(**measures).cast(dict.fromkeys(measures, pl.Float64))


def _naive(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
