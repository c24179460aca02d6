"""A form that was opened before another save undoes none of it."""

import html
import re

from fastapi.testclient import TestClient

from app.api.app import create_app
from app.console import campaign_form
from app.console.app import add_console
from app.console.pages import settings
from app.services.campaigns import campaigns
from tests.harness import ADMIN_KEY
from tests.samples import ratings

BOTH = "The form now has both sets of changes"


def value_of(name, page):
    return html.unescape(re.search(rf'name="{name}"[^>]*value="([^"]*)"', page.text)[1])


def test_the_datasets_form(console, api):
    path = f"/datasets/{api.dataset(interactions=ratings())}"
    typed = {"opened": value_of("opened", console.get(path)), "currency": "", "locale": "de_DE", "time_zone": "UTC"}
    api.call("PUT", path, {"kind": "ratings", "currency": "EUR"})
    refusal = console.post(f"{path}/settings", data=typed)
    assert BOTH in refusal.text and api.get(path)["locale"] is None
    console.post(f"{path}/settings", data=typed | {name: value_of(name, refusal) for name in ("opened", "currency")})
    assert api.get(path).items() >= {"currency": "EUR", "locale": "de_DE"}.items()


def test_the_costs(console, api, grocer):
    campaign = api.campaign(grocer, costs={"per_piece": 1, "margin": 0.2})
    shown = console.get(f"{campaign}/gain")
    typed = {name: value_of(name, shown) for name in ("opened", "costs.per_version", "costs.margin")}
    api.campaign(grocer, campaign.split("/")[-1], costs={"per_piece": 1, "margin": 0.4})
    refusal = console.post(f"{campaign}/gain", data=typed | {"costs.per_piece": "2"})
    assert BOTH in refusal.text and api.get(campaign)["costs"]["margin"] == 0.4
    assert (value_of("costs.per_piece", refusal), value_of("costs.margin", refusal)) == ("2", "40")


def test_the_classifiers_form(console, api):
    dataset, path = api.dataset(interactions=ratings(), users="user,age,town\nu1,30,Ely\n"), "/classifiers/two-tabs"
    api.call("PUT", path, {"dataset": dataset})
    goal, opened = "interactions:rating", value_of("opened", console.get(f"{path}/settings"))
    api.call("PUT", path, {"dataset": dataset, "features": ["age"]})
    typed = {"opened": opened, "goal": goal, "ticked_for": goal, "features": ["age", "town"], "search": "full"}
    refusal = console.post(f"{path}/settings", data=typed).text
    assert BOTH in refusal and 'value="full" selected' in refusal and api.get(path)["features"] == ["age"]
    assert re.findall(r'name="features" value="(\w+)" checked', refusal) == ["age"]


def test_settings_that_are_saved_while_others_are_tried(served, api, grocer, monkeypatch):
    campaign, try_settings = api.campaign(grocer), settings._try
    name = campaign.split("/")[-1]

    def overtaken(*arguments):
        api.campaign(grocer, name, seed=5)
        return try_settings(*arguments)

    monkeypatch.setattr(settings, "_try", overtaken)
    shown = campaign_form.to_form(campaigns.get_campaign(backend := served.backend(), name))
    add_console(app := create_app(backend))
    client = TestClient(app, headers={"Origin": "http://testserver"})
    client.post("/console/sign-in", data={"key": ADMIN_KEY})
    refusal = client.post(f"/console{campaign}/settings", data=dict(shown.values) | {"groups": "4"})
    assert BOTH in refusal.text and (value_of("groups", refusal), value_of("seed", refusal)) == ("4", "5")
