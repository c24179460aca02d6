"""The effect report of one mailing, and of a campaign's mailings together."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import combinations
from typing import get_args

from pydantic import BaseModel, Field
from sqlalchemy import select

from app.engine.evaluation.effect import mean_interval
from app.errors import BadInput, Conflict
from app.formats.money import PriceList
from app.services.campaigns.audience import Arm
from app.services.campaigns.campaigns import settings_of
from app.services.common.rows import find
from app.services.datasets.zones import zone_of
from app.services.editions.editions import IS_COMPLETE, find_edition, summary_of
from app.services.results.outcomes import Outcomes, read_outcomes
from app.services.results.payback import Estimate, Payback, payback
from app.services.results.period import MOMENT, Period, earliest
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.tables import CampaignRow, EditionRow


class ArmResult(BaseModel):
    arm: Arm
    customers: int
    households: int
    outcomes: dict[str, Estimate] = Field(
        description="Per household: `bought` (a share), `items`, and if known `spend` and `advertised_spend`."
    )


class Contrast(BaseModel):
    arm: Arm
    against: Arm
    outcome: str
    difference: float = Field(description="In money, it is adjusted for what each was expected to spend.")
    interval: tuple[float, float] | None
    detectable: float | None = Field(description="The smallest difference that arms of this size would usually show.")
    verdict: str = Field(examples=["better", "worse", "too small to tell"])


class Effect(Payback):
    edition: int
    since: datetime
    until: datetime
    partial: bool = Field(
        description="Whether the receipts end before the period does, or that before the flyer's days."
    )
    notes: list[str]
    arms: list[ArmResult]
    contrasts: list[Contrast]


class PooledEffect(Payback):
    editions: list[int]
    notes: list[str] = Field(description="Why other mailed editions are left out.")


def measure_effect(backend: Backend, name: str, number: int, period: Period) -> Effect:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
    found = read_outcomes(backend, edition, period)
    arms = {arm: rows for arm in get_args(Arm) if (rows := found.households.filter(arm=arm)).height}
    return Effect(
        **dict(_payback(edition, [found])),
        edition=number,
        since=found.since,
        until=found.until,
        partial=found.partial,
        notes=found.notes,
        arms=[
            ArmResult(
                arm=arm,
                customers=rows["customers"].sum(),
                households=rows.height,
                outcomes={
                    name: Estimate(mean=(values := rows[name].to_numpy()).mean(), interval=mean_interval(values))
                    for name in found.measures
                },
            )
            for arm, rows in arms.items()
        ],
        contrasts=[_contrast(found, *pair, name) for pair in combinations(arms, 2) for name in found.measures],
    )


def _payback(edition: EditionRow, mailings: list[Outcomes]) -> Payback:
    dataset, costs = edition.campaign.dataset, settings_of(edition.campaign).costs or settings_of(edition).costs
    return payback(mailings, costs, PriceList(dataset.currency, dataset.locale))


def _contrast(found: Outcomes, arm: Arm, against: Arm, outcome: str) -> Contrast:
    difference = found.difference(outcome, [arm], against)
    low, high = (interval := difference.interval) or (0, 0)
    return Contrast(
        arm=arm,
        against=against,
        outcome=outcome,
        difference=difference.mean,
        interval=interval,
        detectable=difference.detectable,
        verdict="better" if low > 0 else "worse" if high < 0 else "too small to tell",
    )


def pool_effects(backend: Backend, name: str, numbers: Sequence[int] = ()) -> PooledEffect:
    """Of these editions, or else of those whose lists were exported."""
    mailings, notes, editions = [], [], _mailed(backend, name, numbers)
    for edition, period in editions:
        try:
            mailings.append(_complete(read_outcomes(backend, edition, period), period.until))
        except (BadInput, Conflict) as reason:
            notes.append(f"Edition {edition.number} is left out. {reason}")
    if not mailings:
        raise Conflict(" ".join(notes) or f"Campaign {name!r} has no dated purchases, or no exported mailing list.")
    return PooledEffect(
        **dict(_payback(editions[-1][0], mailings)), editions=[each.edition for each in mailings], notes=notes
    )


def _complete(found: Outcomes, cut_at: datetime | None) -> Outcomes:
    found = replace(found, partial=False) if found.until == cut_at else found
    if "no-flyer" not in found.households["arm"]:
        raise Conflict("Everyone got a flyer.")
    if found.partial or "spend" not in found.measures:
        raise Conflict(" ".join(found.notes) or "It has no spend.")
    return found


def _mailed(backend: Backend, name: str, numbers: Sequence[int] = ()) -> list[tuple[EditionRow, Period]]:
    """Each mailing once, in order, as the last of its editions."""
    with backend.db.read() as session:
        campaign = find(session, CampaignRow, name)
        ours = select(EditionRow).filter_by(campaign_id=campaign.id).where(IS_COMPLETE).order_by(EditionRow.number)
        editions, named = session.scalars(ours).all(), [find_edition(session, name, each) for each in sorted(numbers)]
    revises = {each.number: summary_of(each).revises for each in editions}
    exported, replaced = named or [each for each in editions if each.exported_at], set()
    for number in (each.number for each in exported):
        while earlier := revises.get(number):
            replaced.add(number := earlier)
    zone = zone_of(campaign.dataset)
    by_start = {
        start: each for each in exported if each.number not in replaced and (start := earliest(summary_of(each), zone))
    }
    starts = sorted(by_start)
    return [
        (by_start[start], _until(by_start[start], following))
        for start, following in zip(starts, [*starts[1:], None], strict=False)
    ]


def _until(edition: EditionRow, following: datetime | None) -> Period:
    """Where the same people are held out again, a mailing ends when the next starts, so that no sale counts twice."""
    ends = summary_of(edition).ends
    if following and (ends is None or (settings_of(edition).holdout.standing and following.date() <= ends)):
        return Period(until=following - MOMENT)
    return Period()


def cached_effects(backend: Backend, name: str, number: int, period: Period) -> tuple[Effect, PooledEffect | None]:
    """With the campaign's, if that is of several mailings."""
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
    mailed = [(each.number, each.revision) for each, _ in _mailed(backend, name)]

    def make() -> bytes:
        both = _Both(effect=measure_effect(backend, name, number, period))
        with suppress(Conflict):
            pooled = pool_effects(backend, name) if len(mailed) > 1 else None
            both.pooled = pooled if pooled and len(pooled.editions) > 1 else None
        return both.model_dump_json().encode()

    key = f"effect:{edition.campaign.dataset.revision}:{edition.campaign.revision}:{mailed}:{period.model_dump_json()}"
    found = _Both.model_validate_json(cached_one(backend.cache, edition.cache_space, key.encode(), make))
    return found.effect, found.pooled


class _Both(BaseModel):
    effect: Effect
    pooled: PooledEffect | None = None
