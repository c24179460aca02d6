"""Campaigns."""

from typing import Annotated

from fastapi import Body, Header, Response

from app.api.routing import router
from app.services.campaigns import campaigns
from app.services.campaigns.campaigns import Campaign
from app.services.campaigns.settings import CampaignSettings
from app.services.common.paging import Page
from app.services.evaluation import requests
from app.services.jobs import jobs
from app.web.requests import Named, Paged, Stores

admin = router("campaigns")
IfMatch = Annotated[
    str | None, Header(description="The ETag that you read. If the settings have changed since, the answer is 412.")
]
EXAMPLES = [
    {"dataset": "shop", "groups": 8, "flyer_size": 12},
    {
        "dataset": "shop",
        "groups": 20,
        "rules": {"limits": [{"attribute": "category", "most": 3}], "min_run": 500},
        "holdout": {"no_flyer": 0.1},
        "schedule": {"cron": "0 6 * * MON", "time_zone": "Europe/London"},
    },
]


@admin.get("/campaigns")
def list_campaigns(backend: Stores, paging: Paged) -> Page[Campaign]:
    return campaigns.list_campaigns(backend, paging)


@admin.put("/campaigns/{campaign:id}")
def put_campaign(
    backend: Stores,
    response: Response,
    campaign: Named,
    settings: Annotated[CampaignSettings, Body(examples=EXAMPLES)],
    if_match: IfMatch = None,
) -> Campaign:
    """Create it, or replace its settings. Print settings apply at once; the rest shape the next edition."""
    return _tagged(response, campaigns.put_campaign(backend, campaign, settings, if_match))


@admin.get("/campaigns/{campaign:id}")
def get_campaign(backend: Stores, response: Response, campaign: Named) -> Campaign:
    return _tagged(response, campaigns.get_campaign(backend, campaign))


def _tagged(response: Response, campaign: Campaign) -> Campaign:
    response.headers["ETag"] = campaigns.tag_of(campaign)
    return campaign


@admin.delete("/campaigns/{campaign:id}", status_code=204)
def delete_campaign(backend: Stores, campaign: Named, if_match: IfMatch = None) -> None:
    """With all its editions. Refused while one is locked."""
    campaigns.delete_campaign(backend, campaign, if_match)


@admin.post("/campaigns/{campaign:id}/backtests", status_code=202)
def backtest(backend: Stores, campaign: Named, settings: requests.BacktestSettings | None = None) -> jobs.Job:
    """How many flyers are worth printing? Held-out hits for each number, under the campaign's rules."""
    return jobs.submit(backend, requests.queue_backtest(backend, campaign, settings or requests.BacktestSettings()))
