"""Start a campaign, set it up, and build it."""

from zoneinfo import available_timezones

from fastapi import Response

from app.console import campaign_form
from app.console.forms import REFUSALS, Form
from app.console.rendering import go_to, render
from app.console.routing import Posted, Rows, router
from app.engine.methods.registry import METHODS, STRATEGIES
from app.services.campaigns import campaigns
from app.services.campaigns.settings import CampaignSettings
from app.services.common.paging import Paging
from app.services.datasets import datasets
from app.services.editions import editions
from app.services.editions.requests import queue_edition
from app.services.evaluation import requests
from app.services.jobs import jobs
from app.services.printing import previews
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
FIRST_GROUPS = 5  # until the next step, where the number is chosen
CAMPAIGNS_A_PAGE, COVER = 8, Paging(limit=3)
TIME_ZONES = sorted(available_timezones())


@pages.get("/")
def list_campaigns(backend: Stores, paging: Rows) -> Response:
    page = campaigns.list_campaigns(backend, Paging(offset=paging.offset, limit=CAMPAIGNS_A_PAGE))
    live = [each.name for each in page.items if each.live_edition]
    covers = {name: previews.list_previews(backend, name, None, COVER).items for name in live}
    return render("campaigns", page=page, covers=covers, has_data=bool(datasets.dataset_kinds(backend)))


@pages.get("/new-campaign")
def new_campaign_page(backend: Stores, dataset: str = "") -> Response:
    form = Form.of([("dataset", dataset), ("flyer_size", CampaignSettings.model_fields["flyer_size"].default)])
    return render("new_campaign", form, datasets=datasets.dataset_kinds(backend))


@pages.post("/new-campaign")
def create_campaign(backend: Stores, posted: Posted) -> Response:
    form = Form(posted)
    try:
        name = form.new_name(campaigns.campaign_names(backend))
        asked = {"dataset": form.text("dataset"), "flyer_size": form.text("flyer_size"), "groups": FIRST_GROUPS}
        campaigns.put_campaign(backend, name, CampaignSettings.model_validate(asked))
    except REFUSALS as error:
        return render("new_campaign", form.refused(error), datasets=datasets.dataset_kinds(backend))
    jobs.submit(backend, requests.queue_backtest(backend, name, requests.BacktestSettings()))
    return go_to("campaigns", name, "gain")


@pages.get("/campaigns/{campaign:id}")
def open_campaign(backend: Stores, campaign: Named) -> Response:
    live = campaigns.get_campaign(backend, campaign).live_edition
    return go_to("campaigns", campaign, "editions", live) if live else go_to("campaigns", campaign, "gain")


@pages.get("/campaigns/{campaign:id}/settings")
def settings_page(backend: Stores, campaign: Named, groups: int | None = None, saved: bool = False) -> Response:
    """`groups` is a number chosen on the chart, which is not saved yet."""
    present = campaigns.get_campaign(backend, campaign)
    form = campaign_form.to_form(present.model_copy(update={"groups": groups or present.groups}))
    return _settings(backend, present, form, saved)


@pages.post("/campaigns/{campaign:id}/settings")
def save_settings(backend: Stores, campaign: Named, posted: Posted) -> Response:
    form, present = Form(posted), campaigns.get_campaign(backend, campaign)
    try:
        campaigns.put_campaign(backend, campaign, campaign_form.from_form(form, present))
    except REFUSALS as error:
        return _settings(backend, present, form.refused(error))
    if form.text("action") == "build":
        return build_edition(backend, campaign)
    return go_to("campaigns", campaign, "settings", saved=1)


def _settings(backend: Backend, campaign: campaigns.Campaign, form: Form, saved: bool = False) -> Response:
    kind = datasets.get_summary(backend, campaign.dataset).kind
    return render(
        "settings",
        form,
        campaign=campaign,
        saved=saved,
        kind=kind,
        methods={name: method for name, method in METHODS.items() if kind in method.kinds},
        strategies=STRATEGIES,
        attributes=datasets.attribute_names(backend, campaign.dataset),
        not_shown=campaign_form.not_shown(campaign),
        repeats=campaign_form.REPEATS,
        time_zones=TIME_ZONES,
    )


@pages.get("/campaigns/{campaign:id}/editions")
def list_editions(backend: Stores, campaign: Named, paging: Rows) -> Response:
    present = campaigns.get_campaign(backend, campaign)
    job = jobs.last_job(backend, present.dataset, "edition", campaign)
    return render("editions", campaign=present, page=editions.list_editions(backend, campaign, paging), job=job)


@pages.post("/campaigns/{campaign:id}/editions")
def build_edition(backend: Stores, campaign: Named) -> Response:
    return go_to("jobs", jobs.submit(backend, queue_edition(backend, campaign)).id)


@pages.post("/campaigns/{campaign:id}/delete")
def delete_campaign(backend: Stores, campaign: Named) -> Response:
    campaigns.delete_campaign(backend, campaign)
    return go_to()
