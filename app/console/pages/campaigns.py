"""Start a campaign, and build its editions."""

from fastapi import Response

from app.console.forms import REFUSALS, Form
from app.console.frames import campaign_page, standing_of
from app.console.rendering import go_to, render
from app.console.routing import Posted, Rows, router
from app.services.campaigns import campaigns
from app.services.campaigns.settings import CampaignSettings
from app.services.common.paging import Paging
from app.services.datasets import datasets
from app.services.editions import editions
from app.services.editions.requests import EditionRequest, queue_edition
from app.services.evaluation import requests
from app.services.jobs import jobs
from app.services.printing import previews
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
FIRST_GROUPS = 5  # until the next step, where the number is chosen
CAMPAIGNS_A_PAGE, COVER = 8, Paging(limit=3)


@pages.get("/")
def list_campaigns(backend: Stores, paging: Rows) -> Response:
    page = campaigns.list_campaigns(backend, Paging(offset=paging.offset, limit=CAMPAIGNS_A_PAGE))
    live = [each.name for each in page.items if each.live_edition]
    covers = {name: previews.list_previews(backend, name, None, COVER).items for name in live}
    standings = {each.name: standing_of(backend, each) for each in page.items}
    has_data = bool(datasets.dataset_kinds(backend))
    return render("campaigns", page=page, covers=covers, standings=standings, has_data=has_data)


@pages.get("/new-campaign")
def new_campaign_page(backend: Stores, dataset: str = "") -> Response:
    form = Form.of([("dataset", dataset), ("flyer_size", CampaignSettings.model_fields["flyer_size"].default)])
    return render("new_campaign", form, datasets=datasets.dataset_kinds(backend))


@pages.post("/new-campaign")
def create_campaign(backend: Stores, posted: Posted) -> Response:
    form = Form(posted)
    try:
        asked = {"dataset": form.text("dataset"), "flyer_size": form.text("flyer_size"), "groups": FIRST_GROUPS}
        name, settings = form.new_name(()), CampaignSettings.model_validate(asked)
        taken = campaigns.campaign_names(backend)
        if name in taken and _is_just_made(campaigns.get_campaign(backend, name), settings):
            return go_to("campaigns", name, "gain")
        campaigns.put_campaign(backend, form.new_name(taken), settings)
    except REFUSALS as error:
        return render("new_campaign", form.refused(error), datasets=datasets.dataset_kinds(backend))
    jobs.submit(backend, requests.queue_backtest(backend, name, requests.BacktestSettings()))
    return go_to("campaigns", name, "gain")


def _is_just_made(campaign: campaigns.Campaign, settings: CampaignSettings) -> bool:
    """The form was sent twice."""
    return not campaign.live_edition and campaigns.tag_of(campaign) == campaigns.tag_of(settings)


@pages.get("/campaigns/{campaign:id}")
def open_campaign(backend: Stores, campaign: Named) -> Response:
    live = campaigns.get_campaign(backend, campaign).live_edition
    return go_to("campaigns", campaign, "editions", live) if live else go_to("campaigns", campaign, "gain")


@pages.get("/campaigns/{campaign:id}/editions")
def list_editions(backend: Stores, campaign: Named, paging: Rows) -> Response:
    return _editions(backend, campaign, Form(), paging)


def _editions(backend: Backend, name: str, form: Form, paging: Paging) -> Response:
    page = editions.list_editions(backend, name, paging)
    return campaign_page("editions", backend, campaigns.get_campaign(backend, name), form, page=page)


@pages.post("/campaigns/{campaign:id}/editions")
def build_edition(backend: Stores, campaign: Named, posted: Posted, paging: Rows) -> Response:
    form = Form(posted)
    try:
        asked = EditionRequest.model_validate(form.given(*EditionRequest.model_fields))
        if asked.starts:
            campaigns.change_campaign(backend, campaign, dates=form.given("starts", "ends"))
    except REFUSALS as error:
        return _editions(backend, campaign, form.refused(error, near="ends"), paging)
    return go_to("jobs", jobs.submit(backend, queue_edition(backend, campaign, asked)).id)


@pages.post("/campaigns/{campaign:id}/delete")
def delete_campaign(backend: Stores, campaign: Named) -> Response:
    campaigns.delete_campaign(backend, campaign)
    return go_to()
