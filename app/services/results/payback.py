"""Did it pay? Extra sales and profit, of one mailing or of several together."""

import numpy as np
from pydantic import BaseModel, Field

from app.engine.evaluation.effect import Difference, summed
from app.formats.money import PriceList
from app.services.campaigns.audience import Arm
from app.services.campaigns.settings import Costs
from app.services.results.outcomes import Outcomes


class Estimate(BaseModel):
    mean: float
    interval: tuple[float, float] | None = Field(description="95%; null with fewer than ten buyers in an arm.")


class Payback(BaseModel):
    summary: str = Field(description="The answer, in one sentence.")
    pieces: int = 0
    extra_sales: Estimate | None = Field(None, description="Of all pieces, against no flyer.")
    cost: float | None = Field(None, description="Print and postage, by the campaign's `costs`.")
    profit: Estimate | None = Field(None, description="The margin on the extra sales, less the cost.")
    advertised_sales: Estimate | None = Field(None, description="The extra sales of the items on any of the flyers.")
    pieces_worth_mailing: int | None = Field(
        None,
        description="Once extra sales are clear: the households, held-out ones too, whose share of them "
        "would pay for a piece, if that share follows their expected spend. It suggests a `max_pieces`.",
    )


def payback(mailings: list[Outcomes], costs: Costs | None, money: PriceList) -> Payback:
    pieces = sum(each.pieces for each in mailings)
    if not all("no-flyer" in each.households["arm"] for each in mailings):
        return Payback(summary="Extra sales are unknown, since everyone got a flyer.", pieces=pieces)
    if not all("spend" in each.measures for each in mailings):
        return Payback(summary="Extra sales are unknown, since the receipts lack prices.", pieces=pieces)
    sales, advertised = (_extra(mailings, measure) for measure in ("spend", "advertised_spend"))
    found = Payback(summary="", pieces=pieces, extra_sales=_estimate(sales), advertised_sales=_estimate(advertised))
    if costs:
        found.cost = sum(costs.of(each.pieces, each.versions) for each in mailings)
        found.profit = _estimate(sales.times(costs.margin), found.cost)
        found.pieces_worth_mailing = _worth_mailing(mailings, sales, costs)
    found.summary = _sentence(found, mailings, money)
    return found


def _extra(mailings: list[Outcomes], measure: str) -> Difference:
    mailed: list[Arm] = ["targeted", "single-flyer"]
    return summed([each.difference(measure, mailed, "no-flyer").times(each.reached) for each in mailings])


def _estimate(found: Difference, less: float = 0) -> Estimate:
    interval = found.interval
    return Estimate(mean=found.mean - less, interval=interval and (interval[0] - less, interval[1] - less))


def _worth_mailing(mailings: list[Outcomes], sales: Difference, costs: Costs) -> int | None:
    """A household's extra sales = all extra sales × its share of what those who were mailed were expected to spend."""
    expected = sum(each.mailed["expected_spend"].sum() for each in mailings)
    if not (expected and sales.interval and sales.interval[0] > 0) or any(each.partial for each in mailings):
        return None
    margins = mailings[-1].households["expected_spend"].to_numpy() * sales.mean / expected * costs.margin
    return int(np.count_nonzero(margins >= costs.per_piece))


def _sentence(found: Payback, mailings: list[Outcomes], money: PriceList) -> str:
    def amount(estimate: Estimate) -> str:
        within = " (95%: {} to {})".format(*map(money.sum, estimate.interval)) if estimate.interval else ""
        return money.sum(estimate.mean) + within

    assert found.extra_sales is not None
    days = f"from {mailings[0].since.date()} to {mailings[-1].until.date()}"
    sales = f"{days}, {found.pieces:,} pieces brought extra sales of {amount(found.extra_sales)}"
    if found.profit is None or found.cost is None:
        return f"{sales[0].upper()}{sales[1:]}; the profit needs the campaign's costs."
    if found.profit.interval is None:
        verdict = "Too few bought to tell whether it paid"
    elif found.profit.interval[0] > 0:
        verdict = "It paid"
    elif any(each.partial for each in mailings):
        verdict = "It is too early to tell whether it paid"
    elif found.profit.interval[1] < 0:
        verdict = "It did not pay" + ", unless receipts are missing" * any(each.has_pause for each in mailings)
    else:
        verdict = "It is not clear whether it paid"
    profit = f"a profit of {amount(found.profit)} after {money.sum(found.cost)} of print and postage"
    return f"{verdict}: {sales}, and {profit}."
