"""The effect report: what each arm of a mailing went on to buy."""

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
from app.formats.read.options import MONEY
from app.services.campaigns.audience import Arm
from app.services.datasets.data_end import data_end
from app.services.datasets.interactions import Interactions
from app.services.datasets.views import TableView
from app.services.datasets.zones import milliseconds_of, zone_of
from app.services.editions.editions import find_edition, summary_of
from app.services.editions.members import read_arms
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.tables import ImportRow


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
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        dataset, people = edition.campaign.dataset, read_arms(session, edition)
        view = TableView.current(dataset)
        imported_since = select(ImportRow.id).where(view.condition, ImportRow.shown_at > edition.dataset_revision)
        has_news = session.scalar(select(imported_since.exists()))
    if people["arm"].n_unique() < 2:
        raise Conflict(
            f"Edition {number} held nobody out, so there is nothing to compare. Set the campaign's `holdout`."
        )
    built_until = summary_of(edition).data_until
    zone = zone_of(dataset)
    since, until = (
        each and (each.astimezone(zone) if each.tzinfo else each.replace(tzinfo=zone))
        for each in (period.since or built_until, period.until)
    )
    if since is None:
        raise BadInput("The edition's data has no times. Import purchases with times, and set `since`.")
    lines = _lines(backend, view, since, until)
    only_strays = not has_news and built_until is not None and since >= built_until
    end = None if only_strays or lines.is_empty() else until or data_end(lines["timestamp"])[0]
    if end is None:
        raise Conflict(
            f"The dataset has no {dataset.kind} in the period after {since:%Y-%m-%d %H:%M}. Import the later ones."
        )
    outcomes = _outcomes(lines.filter(pl.col("timestamp") <= end.replace(tzinfo=None)), dataset.kind)
    everyone = people.join(outcomes, left_on="key", right_on="customer_key", how="left").fill_null(0)
    measures = outcomes.columns[1:]
    arms = {arm: found for arm in get_args(Arm) if (found := everyone.filter(arm=arm)).height}
    return Effect(
        edition=number,
        since=since,
        until=end.replace(tzinfo=zone),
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


def cached_effect(backend: Backend, name: str, number: int, period: Period) -> Effect:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)

    def make() -> bytes:
        return measure_effect(backend, name, number, period).model_dump_json().encode()

    key = f"effect:{edition.campaign.dataset.revision}:{period.model_dump_json()}".encode()
    return Effect.model_validate_json(cached_one(backend.cache, edition.cache_space, key, make))


def _estimate(values: pl.Series) -> Estimate:
    return Estimate(mean=values.to_numpy().mean(), interval=mean_interval(values.to_numpy()))


def _lines(backend: Backend, view: TableView, since: datetime, until: datetime | None) -> pl.DataFrame:
    """The period's lines, with what was `paid` if the receipts have prices or amounts."""
    with backend.db.read() as session:
        stored = Interactions.of(session, view)
    during = milliseconds_of(since) + 1, milliseconds_of(until or datetime.max.replace(tzinfo=UTC))
    money = stored.present(MONEY) if view.dataset.kind == "purchases" else []
    lines = pl.concat(stored.slices(backend.db, money, during))
    amount, price, quantity = (
        pl.col(name) if name in lines else pl.lit(None, pl.Float64) for name in ("amount", "price", "value")
    )
    paid = pl.coalesce(pl.when(quantity < 0).then(-amount.abs()).otherwise(amount), quantity * price)
    return lines.with_columns(paid=paid).drop(money) if money else lines


def _outcomes(lines: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """A row for each customer who has lines. Returns count against spend."""
    bought = pl.col("item_key").filter((pl.col("value") > 0) | (kind == "ratings"))
    measures = {"bought": bought.len() > 0, "items": bought.n_unique()}
    measures |= {"spend": pl.col("paid").sum()} if "paid" in lines.columns else {}
    return lines.group_by("customer_key").agg(**measures).cast(dict.fromkeys(measures, pl.Float64))
