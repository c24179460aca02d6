"""Did it pay? Each figure is checked against a few plain lines."""

from datetime import date

import numpy as np
import polars as pl
import pytest

from tests.samples import shop

COSTS = {"per_piece": 0.5, "per_version": 20, "margin": 0.25}
JULY, AUGUST = {"starts": "2026-07-06", "ends": "2026-07-19"}, {"starts": "2026-08-03", "ends": "2026-08-16"}
EVERYONE = shop()["users"]["user"]


@pytest.fixture
def api(service_on):
    return service_on("embedded").api


class Mailings:
    def __init__(self, api, **settings):
        self.api, self.dataset = api, api.dataset("purchases", shop()["interactions"])
        api.call("PUT", f"/datasets/{self.dataset}", {"kind": "purchases", "currency": "GBP"})
        self.campaign = api.campaign(self.dataset, **{"holdout": {"no_flyer": 0.3}, "costs": COSTS} | settings)

    def mail(self, **body):
        self.api.result(self.api.call("POST", f"{self.campaign}/editions", body))
        return self.api.table(f"{self.campaign}/mailing-list.csv")["user"]

    def sell(self, users, day, item="other", **money):
        lines = pl.DataFrame({"user": users, "item": item, "quantity": 1, "date": date.fromisoformat(day)} | money)
        self.api.result(self.api.upload(self.dataset, lines))

    def effect(self, **period):
        return self.api.get(f"{self.campaign}/editions/1/effect", **period)

    def refusal(self, status, **period):
        return self.api.refused(status, "GET", f"{self.campaign}/editions/1/effect", params=period)


def test_profit_is_the_extra_margin_on_the_flyers_days_less_print_and_postage(api):
    mailings = Mailings(api)
    mailed = mailings.mail(**JULY)
    advertised = api.table(f"{mailings.campaign}/flyers.csv")["item"][0]
    for day in ("2026-07-05", "2026-07-20"):
        mailings.sell(mailed, day, price=1000)
    mailings.sell(EVERYONE, "2026-07-10", price=30)
    mailings.sell(mailed, "2026-07-06", advertised, price=3)
    mailings.sell(mailed, "2026-07-19", price=5)
    effect = mailings.effect()
    assert effect == mailings.effect(since="2026-07-06", until="2026-07-19") and not effect["partial"]
    assert (effect["pieces"], effect["cost"]) == (210, 210 * 0.5 + 3 * 20)
    assert effect["extra_sales"]["mean"] == pytest.approx(210 * 8, rel=0.02)
    assert effect["advertised_sales"]["mean"] == pytest.approx(210 * 3, rel=0.02)
    assert effect["profit"]["mean"] == pytest.approx(effect["extra_sales"]["mean"] * 0.25 - 165)
    assert effect["summary"].startswith(
        "It paid: from 2026-07-06 to 2026-07-19, 210 pieces brought extra sales of £1,6"
    )
    assert 200 < effect["pieces_worth_mailing"] < 300

    api.call("POST", f"/datasets/{mailings.dataset}/suppressions", {"users": mailed[:50].to_list()})
    assert mailings.effect()["profit"]["mean"] == pytest.approx(effect["profit"]["mean"], rel=0.02)

    assert "first day is 2026-07-06" in mailings.refusal(422, since="2026-07-05")
    assert "before it starts" in mailings.refusal(422, since="2026-07-10", until="2026-07-09")
    api.campaign(mailings.dataset, mailings.campaign.rpartition("/")[2], costs=COSTS | {"per_piece": 3})
    assert mailings.effect()["summary"].startswith("It did not pay, unless receipts are missing")
    assert "no purchases from 2026-07-11 to 2026-07-18" in mailings.effect()["notes"][0]
    mailings.sell(EVERYONE, "2026-07-15", price=30)
    assert mailings.effect()["summary"].startswith("It did not pay: ")
    short = mailings.effect(until="2026-07-10")
    assert short["partial"] and "too early" in short["summary"]


def test_receipts_that_end_early_or_lack_prices_give_no_false_verdict(api):
    mailings = Mailings(api)
    mailings.mail()
    assert "start on 2026-06-28 or later" in mailings.refusal(422, since="2026-06-01")
    assert "Import the later" in mailings.refusal(409)
    mailings.sell(EVERYONE, "2026-07-06", price=30)
    early = mailings.effect(until="2026-07-19")
    assert early["partial"] and early["until"].startswith("2026-07-06") and "too early" in early["summary"]
    mailings.sell(EVERYONE, "2026-07-19")
    unpriced = mailings.effect(until="2026-07-19")
    assert unpriced["profit"] is None and not unpriced["partial"] and "spend" not in unpriced["arms"][0]["outcomes"]
    assert unpriced["notes"][-1] == "Spend is unknown: 300 of the period's 600 lines have no price or amount."


@pytest.mark.parametrize("standing", [False, True])
@pytest.mark.repeats("False")
def test_mailings_are_pooled_once_each(api, standing):
    mailings = Mailings(api, holdout={"no_flyer": 0.3, "standing": standing})
    habit = np.random.default_rng(0).uniform(10, 50, 300).round(2)
    for days, revise in ((JULY, 1), (AUGUST, 3)):
        mailings.mail(**days)
        mailings.sell(mailings.mail(revise=revise), days["starts"], price=4)
        mailings.sell(EVERYONE, days["ends"], price=habit)
    mailings.mail(starts="2026-09-01", ends="2026-09-14")
    pooled = api.get(f"{mailings.campaign}/effect")
    each = [api.get(f"{mailings.campaign}/editions/{number}/effect")["profit"] for number in (2, 4)]
    assert pooled["editions"] == [2, 4] and "Edition 5 is left out" in pooled["notes"][0]
    assert pooled["profit"]["mean"] == pytest.approx(each[0]["mean"] + each[1]["mean"])
    assert api.get(f"{mailings.campaign}/effect", edition=[1, 4])["editions"] == [1, 4]
    widths = [np.ptp(found["interval"]) for found in (pooled["profit"], *each)]
    assert widths[0] == pytest.approx(widths[1] + widths[2] if standing else np.hypot(*widths[1:]), rel=0.08)


def test_a_household_counts_once_with_all_that_it_spent(api):
    mailings = Mailings(api, rules={"household": ["street"]})
    homes = EVERYONE.to_frame().with_columns(street=pl.format("{} Mill Lane", pl.int_range(300) // 2))
    api.result(api.upload(mailings.dataset, homes, table="users"))
    mailings.mail(**JULY)
    mailings.sell(EVERYONE, JULY["ends"], price=10)
    arms = mailings.effect()["arms"]
    assert [(each["customers"], each["households"]) for each in arms] == [(210, 105), (90, 45)]
    assert [each["outcomes"]["spend"]["mean"] for each in arms] == [20, 20]


def test_an_edition_says_beforehand_what_its_control_group_can_detect(api):
    mailings = Mailings(api, costs=COSTS | {"per_piece": 3})
    mailings.mail(starts="2026-06-14", ends="2026-06-27")
    planned = api.get(f"{mailings.campaign}/editions/1")["control_group"]
    effect = mailings.effect()
    (spend,) = (each for each in effect["contrasts"] if each["outcome"] == "spend")
    assert planned["detectable"] == pytest.approx(spend["detectable"], rel=0.25)
    assert planned["break_even"] == pytest.approx(effect["cost"] / effect["pieces"] / 0.25)
    assert planned["mailings_needed"] == 1 and planned["households_needed"] < planned["households"]
