"""Saving a campaign's settings, and trying them on a sample first."""

import polars as pl
import pytest

from app.services.campaigns.settings import CampaignSettings
from app.services.campaigns.trial import Trial
from app.services.common.rows import find
from app.services.datasets import sample
from app.storage.tables import CampaignRow
from tests.samples import shop, where

ITEMS = shop()["items"]["item"].to_list()


@pytest.fixture(scope="module")
def dataset(service):
    return service.api.dataset("purchases", **shop())


def test_a_stale_tag_changes_nothing(api, dataset):
    campaign, settings = api.campaign(dataset), {"dataset": dataset, "groups": 5}
    first = {"If-Match": api.send("GET", campaign).headers["ETag"]}
    second = {"If-Match": api.send("PUT", campaign, settings, headers=first).headers["ETag"]}
    api.refused(412, "PUT", campaign, settings | {"groups": 6}, headers=first)
    api.refused(412, "DELETE", campaign, headers=first)
    assert api.get(campaign)["groups"] == 5
    api.call("PUT", campaign, settings, headers={"If-Match": f'"other", W/{second["If-Match"]}'})
    api.call("DELETE", campaign, headers=second)
    api.refused(412, "PUT", campaign, settings, headers={"If-Match": "*"})


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({"limits": [{"least": 4, "most": 2}]}, "rules.limits.0: No flyer has at least 4 and at most 2"),
        ({"pinned": ITEMS[:13]}, "rules.pinned: This takes 13 places, but a flyer has only 12"),
    ],
)
def test_contradictions_are_refused_but_stored_ones_still_load(service, api, dataset, rules, reason):
    settings = {"dataset": dataset, "groups": 3, "rules": rules}
    campaign = api.campaign(dataset)
    assert reason in api.refused(422, "PUT", campaign, settings)
    with service.backend().db.write() as session:
        find(session, CampaignRow, campaign.split("/")[-1]).settings = settings
    assert api.get(campaign)["flyer_size"] == 12
    assert api.call("PUT", campaign, settings | {"print": {"headline": "New"}})["print"]["headline"] == "New"


def tried(service, dataset, **settings):
    backend, given = service.backend(), CampaignSettings(**{"dataset": dataset, "groups": 3} | settings)
    return Trial(backend, sample.sample_of(backend, dataset), given)


def test_a_small_dataset_is_counted_as_a_build_would(service, api, dataset):
    settings = {"rules": {"customers": where("orders", at_least=8)}, "holdout": {"no_flyer": 0.2}}
    trial = tried(service, dataset, **settings)
    edition = api.get(f"{api.built(dataset, **settings)}/editions/1")
    assert 0 < trial.pieces == sum(each["print_run"] for each in edition["profiles"]) < 240
    assert not trial.faults


@pytest.mark.parametrize(
    ("settings", "path"),
    [
        ({"rules": {"pinned": ["nothing"]}}, "rules.pinned"),
        ({"rules": {"pinned": ITEMS[:1], "items": {"exclude": ITEMS[:1]}}}, "rules.pinned"),
        ({"rules": {"items": where("category", one_of=["Snack"])}}, "rules.items.where.0"),
        ({"rules": {"customers": where("store", at_least=3)}}, "rules.customers.where.0"),
        ({"rules": {"sections": [{"value": "Cars", "count": 1}]}}, "rules.sections.0"),
        ({"rules": {"items": {"only": ITEMS[:3]}}}, "flyer_size"),
        ({"rules": {"min_run": 101}}, "groups"),
    ],
)
def test_a_fault_is_found_at_its_setting(service, dataset, settings, path):
    assert list(tried(service, dataset, **settings).faults) == [path]


def test_a_large_dataset_is_judged_by_a_sample(service, api, monkeypatch):
    number = pl.int_range(4000, eager=True)
    lines = pl.DataFrame({"user": number, "item": number % 1000, "quantity": 1})
    dataset = api.dataset("purchases", lines, users=pl.DataFrame({"user": number, "kind": number % 4}))
    monkeypatch.setattr(sample, "MOST_LINES", 1000)
    rules = {"customers": where("kind", one_of=["0"]), "pinned": list(map(str, range(12))), "min_run": 200}
    trial = tried(service, dataset, rules=rules)
    assert len(trial.sample.snapshot.users) == 1000 and not trial.faults
    assert trial.totals["customers"] == pytest.approx(4000, rel=0.2)
    assert trial.counts["rules.customers"] == pytest.approx(1000, rel=0.35)


def test_a_pin_on_an_item_that_is_out_of_stock_is_judged_as_the_build_does(service, api, dataset):
    rules = {"pinned": [shop()["items"].filter(in_stock="no")["item"][0]]}
    job = api.ended(api.call("POST", f"{api.campaign(dataset, rules=rules)}/editions"))
    assert bool(tried(service, dataset, rules=rules).faults) == bool(job["error"])
