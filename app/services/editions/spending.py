"""What each household is expected to spend on a mailing's days, and so what its control group can detect."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from app.engine.evaluation.effect import adjusted, control_needed, detectable
from app.engine.holdout import HORIZON
from app.engine.types import Floats
from app.formats.money import PriceList
from app.formats.read.options import MONEY
from app.services.campaigns.audience import Audience
from app.services.campaigns.mailing import Mailing
from app.services.campaigns.settings import Costs
from app.services.datasets.activity import paid
from app.services.datasets.survey import usable_lines
from app.services.datasets.views import TableView
from app.storage.database import Database

HALF_LIFE = 180  # days
ROUNDS = 5
MOST_MAILINGS = 52  # that anyone would wait for


class SpendNoise(BaseModel):
    """Of one household's spend in as many days as the flyer is valid, measured on the last such days."""

    deviation: float = Field(description="The standard deviation of what could not be foreseen.")
    held_out: int = Field(description="Households that get no flyer.")


class ControlGroup(BaseModel):
    summary: str
    households: int
    detectable: float | None = Field(description="The least extra spend a piece that this group would usually show.")
    break_even: float | None = Field(description="The extra spend a piece that pays for the mailing. Needs `costs`.")
    households_needed: int | None = Field(description="The smallest control group that would usually show that.")
    mailings_needed: int | None = Field(description="How many such mailings must be pooled for it.")


@dataclass(frozen=True)
class Spending:
    expected: Floats  # per user, with a household's all on its addressee
    noise: SpendNoise | None


def expected_spending(db: Database, view: TableView, mailing: Mailing, audience: Audience) -> Spending | None:
    """Past spend, weighted by recency. Where no receipt has money, lines stand in for it, and the noise is unknown."""
    snapshot, days = (
        mailing.snapshot,
        (mailing.ends - mailing.starts).days + 1 if mailing.starts and mailing.ends else HORIZON,
    )
    if snapshot.kind != "purchases" or snapshot.data_until is None:
        return None
    sums = pl.concat(_sums(each, snapshot.data_until, days) for each in usable_lines(db, view, MONEY))
    own = snapshot.users.table.join(sums, on="key", how="left", maintain_order="left").fill_null(0)
    now, then, last, lines = (
        np.bincount(audience.addressees, own[name].to_numpy(), len(own)).astype(float)
        for name in ("now", "then", "last", "lines")
    )
    units = audience.pieces("targeted", "single-flyer", "no-flyer")
    if not (last[units].any() and then[units].any()):
        return Spending(now.clip(0) if now.any() else lines, None)
    deviation = float(adjusted(last[units], then[units].clip(0)).std())
    return Spending(now.clip(0), SpendNoise(deviation=deviation, held_out=int(audience.pieces("no-flyer").sum())))


def _sums(lines: pl.DataFrame, today: datetime, days: int) -> pl.DataFrame:
    age = (pl.lit(today) - pl.col("timestamp")).dt.total_seconds().clip(0) / timedelta(1).total_seconds()
    weighted = lines.drop_nulls("timestamp").select(
        key="customer_key", paid=paid(lines), weight=0.5 ** (age / HALF_LIFE), is_last=age < days
    )
    share = pl.col("paid") * pl.col("weight")
    return weighted.group_by("key").agg(
        now=share.sum(),
        then=share.filter(~pl.col("is_last")).sum(),
        last=pl.col("paid").filter("is_last").sum(),
        lines=pl.sum("weight"),
    )


def control_group(noise: SpendNoise, pieces: int, versions: int, costs: Costs | None, money: PriceList) -> ControlGroup:
    found = detectable(noise.deviation, pieces, noise.held_out) if noise.held_out else None
    said = [
        f"A control group of {noise.held_out:,} would usually show extra sales of {money.sum(found)} a piece or more."
        if found is not None
        else "With no control group, extra sales cannot be measured."
    ]
    break_even = mailings = needed = None
    if costs and (cost := costs.of(pieces, versions)):
        break_even = cost / costs.margin / pieces
        units, needed = pieces + noise.held_out, noise.held_out
        for _ in range(ROUNDS):  # fewer pieces must each earn more, to pay for the versions
            effect = costs.of(units - needed, versions) / costs.margin / (units - needed)
            mailings, needed = control_needed(noise.deviation, units, effect)
        said.append(f"The mailing breaks even at {money.sum(break_even)}.")
        if mailings and mailings <= MOST_MAILINGS:
            pooled = f", in each of {mailings:,} mailings" * (mailings != 1)
            said.append(f"To show whether it does, hold out {needed:,} of these {units:,}{pooled}.")
        else:
            said.append("That is too little for any control group here to show.")
    return ControlGroup(
        summary=" ".join(said),
        households=noise.held_out,
        detectable=found,
        break_even=break_even,
        households_needed=needed,
        mailings_needed=mailings,
    )
