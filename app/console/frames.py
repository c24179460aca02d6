"""What the frame around a campaign's pages needs."""

from typing import Any

from fastapi import Response

from app.console.forms import Form
from app.console.rendering import render
from app.services.campaigns.campaigns import Campaign
from app.services.datasets import datasets
from app.services.jobs import jobs
from app.storage.backend import Backend


def standing_of(backend: Backend, campaign: Campaign) -> dict[str, Any]:
    """Its dataset, the zone in which its times are shown, and its last build."""
    shop = datasets.get_summary(backend, campaign.dataset)
    return {
        "shop": shop,
        "zone": shop.time_zone or (campaign.schedule and campaign.schedule.time_zone),
        "build": jobs.last_job(backend, campaign.dataset, "edition", campaign.name),
    }


def campaign_page(
    template: str, backend: Backend, campaign: Campaign, form: Form | None = None, **context: Any
) -> Response:
    return render(template, form, campaign=campaign, **standing_of(backend, campaign) | context)
