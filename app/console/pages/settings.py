"""A campaign's settings, which are tried on a sample of the data as they are edited."""

from typing import Any

from fastapi import Response

from app.console import campaign_form
from app.console.background import if_ready
from app.console.edits import opened_with
from app.console.forms import REFUSALS, Form
from app.console.frames import campaign_page
from app.console.rendering import go_to
from app.console.routing import Posted, router
from app.console.setting_kinds import REPEATS
from app.engine.methods.registry import METHODS, STRATEGIES
from app.errors import Outdated
from app.services.campaigns import campaigns
from app.services.campaigns.campaigns import Campaign
from app.services.campaigns.settings import CampaignSettings, check_consistent
from app.services.campaigns.trial import Trial
from app.services.common.fields import BadField
from app.services.datasets import datasets
from app.services.datasets.consent import is_consent
from app.services.datasets.sample import Sample, sample_of
from app.services.editions.requests import EditionRequest, queue_edition
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
SETTINGS = "/campaigns/{campaign:id}/settings"


@pages.get(SETTINGS)
def settings_page(backend: Stores, campaign: Named, groups: int | None = None, saved: bool = False) -> Response:
    """`groups` is a number chosen on the chart, which is not saved yet."""
    present = campaigns.get_campaign(backend, campaign)
    form = campaign_form.to_form(present, datasets.get_summary(backend, present.dataset).time_zone)
    form = form.with_values([("groups", groups or present.groups)])
    return _checked(backend, present, form, saved=saved)


@pages.post(SETTINGS)
def save_settings(backend: Stores, campaign: Named, posted: Posted) -> Response:
    form, present = Form(posted), campaigns.get_campaign(backend, campaign)
    if form.text("action") == "preview":
        return _checked(backend, present, form)
    sample, trial = sample_of(backend, present.dataset), None
    try:
        edits = campaign_form.edits_in(form, present)
        settings = _with_ids(campaign_form.changed(present, edits.ours), sample)
        if edits.theirs:
            merged = campaign_form.to_form(settings, form.text("schedule.time_zone"))
            return _page(backend, present, edits.refusal(merged), sample, None, status=409)
        trial, build = _try(backend, present, form, sample), _build_asked(form)
        if trial and trial.faults and _are_in_the_way(backend, present, trial, bool(build)):
            return _page(backend, present, _with_faults(form, trial), sample, trial)
        campaigns.put_campaign(backend, campaign, settings, campaigns.tag_of(present))
        if build:
            form = opened_with(form, campaign_form.as_shown(settings))  # in case the build is refused
            return go_to("jobs", jobs.submit(backend, queue_edition(backend, campaign, build)).id)
    except Outdated:  # another tab saved while these settings were tried
        return save_settings(backend, campaign, posted)
    except REFUSALS as error:
        return _page(backend, present, form.refused(error), sample, trial)
    return go_to("campaigns", campaign, "settings", saved=1)


def _build_asked(form: Form) -> EditionRequest | None:
    if form.text("revise"):
        return EditionRequest.model_validate(form.given("revise"))
    return EditionRequest() if form.text("action") == "build" else None


def _with_ids(settings: CampaignSettings, sample: Sample) -> CampaignSettings:
    """The form takes titles as well as ids."""
    rules = settings.rules
    for ids in (rules.pinned, rules.items.exclude, rules.merchandise):
        ids[:] = sample.items_named(ids)
    for reach in rules.reach:
        reach.item = sample.item_named(reach.item)
    return settings


def _try(backend: Backend, present: Campaign, form: Form, sample: Sample) -> Trial | None:
    """Try the settings as the form has them, so that its rows and their conditions correspond."""
    settings = _with_ids(campaign_form.changed(present, campaign_form.values_in(form)), sample)
    check_consistent(settings)
    return Trial(backend, sample, settings) if sample.snapshot.line_counts.any() else None


def _are_in_the_way(backend: Backend, present: Campaign, trial: Trial, builds: bool) -> bool:
    """A running import may still mend the faults, and those that are already saved stop only a build."""
    if (job := jobs.last_job(backend, present.dataset, "import", present.dataset)) and not job.finished_at:
        return False
    before = {} if builds else Trial(backend, trial.sample, present).faults
    return any(reason not in before.values() for reason in trial.faults.values())


def _with_faults(form: Form, trial: Trial) -> Form:
    for path, reason in trial.faults.items():
        form.refused(BadField(path, reason))
    return form


def _checked(backend: Backend, present: Campaign, form: Form, saved: bool = False) -> Response:
    """Nothing was to be saved, so faults only stand beside their fields."""
    sample, trial = if_ready(sample_of, backend, present.dataset), None
    try:
        if sample and (trial := _try(backend, present, form, sample)):
            _with_faults(form, trial)
    except REFUSALS as error:
        form.refused(error)
    return _page(backend, present, form, sample, trial, status=200, saved=saved, refused=False)


def _page(
    backend: Backend, campaign: Campaign, form: Form, sample: Sample | None, trial: Trial | None, **context: Any
) -> Response:
    kind = datasets.get_summary(backend, campaign.dataset).kind
    uploaded = datasets.attribute_names(backend, campaign.dataset)
    return campaign_page(
        "settings",
        backend,
        campaign,
        form,
        methods={name: method for name, method in METHODS.items() if kind in method.kinds},
        strategies=STRATEGIES,
        attributes=sample.attribute_names if sample else uploaded,
        columns=[name for name in uploaded["users"] if not is_consent(name)],
        consents=list(filter(is_consent, uploaded["users"])),
        sample=sample,
        trial=trial,
        not_shown=campaign_form.not_shown(campaign),
        repeats=REPEATS,
        time_zones=datasets.time_zones(),
        **{"saved": False, "refused": True} | context,
    )
