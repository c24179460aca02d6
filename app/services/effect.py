"""Did the mailing pay? What its arms went on to buy."""

from dataclasses import asdict
from datetime import UTC, datetime
from itertools import combinations
from typing import get_args

import polars as pl
from pydantic import BaseModel, Field

from app.engine.effect import compare_arms, mean_interval
from app.errors import BadInput, Conflict
from app.formats.read.values import parse_numbers
from app.services.arms import Arm
from app.services.editions import EditionSummary
from app.services.exports import read_members
from app.services.flyers import open_edition
from app.services.records import by_id
from app.storage import rows
from app.storage.backend import Backend
from app.storage.rows import View
from app.storage.tables import datasets


class Period(BaseModel):
    since: datetime | None = Field(
        None, description="When the flyers arrived. By default, where the edition's data ends."
    )
    until: datetime | None = None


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
    until: datetime | None
    arms: list[ArmResult]
    contrasts: list[Contrast]


def measure_effect(backend: Backend, name: str, number: int, period: Period) -> Effect:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        dataset = by_id(connection, datasets, campaign.dataset_id)
        people = read_members(connection, edition)
    if people["arm"].n_unique() < 2:
        raise Conflict(
            f"Edition {number} held nobody out, so there is nothing to compare. Set the campaign's `holdout`."
        )
    since = period.since or EditionSummary(**edition.summary).data_until
    if since is None:
        raise BadInput("The edition's data has no times. Import purchases with times, and set `since`.")
    outcomes = _outcomes(backend, View(dataset, dataset.revision), since, period.until)
    if outcomes.is_empty():
        raise Conflict(
            f"The dataset has no {dataset.kind} in the period after {since:%Y-%m-%d %H:%M}. Import the later ones."
        )
    everyone = people.select("id", "arm").join(outcomes, left_on="id", right_on="customer_id", how="left").fill_null(0)
    measures = outcomes.columns[1:]
    arms = {arm: found for arm in get_args(Arm) if (found := everyone.filter(arm=arm)).height}
    return Effect(
        edition=number,
        since=since,
        until=period.until,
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


def _outcomes(backend: Backend, view: View, since: datetime, until: datetime | None) -> pl.DataFrame:
    """A row for each customer who was active in the period. Returns count against spend."""
    with backend.db.read() as connection:
        priced = view.dataset.kind == "purchases" and "price" in view.extra_columns(connection)
    during = pl.col("timestamp").is_between(_naive(since), _naive(until) if until else datetime.max, closed="right")
    bought = pl.col("item_id").filter((pl.col("value") > 0) | (view.dataset.kind == "ratings"))
    measures = {"bought": bought.len() > 0, "items": bought.n_unique()} | (
        {"spend": pl.col("paid").sum()} if priced else {}
    )
    slices = []
    for lines in rows.read_interactions(backend.db, view, ["price"] if priced else []):
        lines = lines.filter(during)
        if priced:
            lines = lines.with_columns(paid=lines["value"] * parse_numbers(lines["extra"].struct.field("price")))
        slices.append(lines.group_by("customer_id").agg(**measures).cast(dict.fromkeys(measures, pl.Float64)))
    return pl.concat(slices)


def _naive(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
