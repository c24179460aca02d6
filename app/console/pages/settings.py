"""A campaign's settings, which are tried on a sample of the data as they are edited."""

from typing import Any

from fastapi import Response
from pydantic import ValidationError

from app.console import campaign_form
from app.console.background import if_ready
from app.console.forms import REFUSALS, WHOLE, Form
from app.console.frames import campaign_page
from app.console.rendering import go_to
from app.console.routing import Posted, router
from app.console.setting_kinds import REPEATS
from app.console.words import advice
from app.engine.methods.registry import METHODS, STRATEGIES
from app.services.campaigns import campaigns
from app.services.campaigns.campaigns import Campaign
from app.services.campaigns.mailing import Dates
from app.services.campaigns.settings import CampaignSettings, check_consistent
from app.services.campaigns.trial import Trial
from app.services.common.fields import BadField
from app.services.datasets import datasets
from app.services.datasets.consent import is_consent
from app.services.datasets.sample import Sample, sample_of
from app.services.editions.requests import EditionRequest, queue_edition
from app.services.evaluation import requests
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
SETTINGS = "/campaigns/{campaign:id}/settings"
CONFLICT = (
    "These settings were saved elsewhere after you opened them, so yours are not saved yet. "
    "The form now has both sets of changes. Look it over, and save again."
)


@pages.get(SETTINGS)
def settings_page(
    backend: Stores, campaign: Named, groups: int | None = None, starts: str = "", ends: str = "", saved: bool = False
) -> Response:
    """`groups` is a number chosen on the chart, which is not saved yet. The dates are for the next build."""
    present = campaigns.get_campaign(backend, campaign)
    form = campaign_form.to_form(present, datasets.get_summary(backend, present.dataset).time_zone)
    last = requests.latest(backend, present.dataset, "edition", campaign)
    if not starts and last.job and last.job.error:
        starts, ends = (last.asked.get(name, "") for name in ("starts", "ends"))
    form = form.with_values([("groups", groups or present.groups), ("starts", starts), ("ends", ends)])
    return _checked(backend, present, form, saved=saved)


@pages.post(SETTINGS)
def save_settings(backend: Stores, campaign: Named, posted: Posted) -> Response:
    form, present = Form(posted), campaigns.get_campaign(backend, campaign)
    if form.text("action") == "preview":
        return _checked(backend, present, form)
    sample, trial = sample_of(backend, present.dataset), None
    try:
        ours, theirs = campaign_form.edits_in(form, present)
        settings = _with_ids(campaign_form.changed(present, ours), sample)
        if theirs:
            both = [path for path in ours if path in theirs and ours[path] != theirs[path]]
            return _conflict(backend, present, form, settings, both)
        trial, build = _try(backend, present, form, sample), _build_asked(form)
        if trial and trial.faults and _are_in_the_way(backend, present, trial, bool(build)):
            return _page(backend, present, _with_faults(form, trial), sample, trial)
        campaigns.put_campaign(backend, campaign, settings, campaigns.tag_of(present))
        if build:
            saved = campaign_form.to_form(settings).text(campaign_form.OPENED)
            form = form.with_values([(campaign_form.OPENED, saved)])  # in case the build is refused
            return go_to("jobs", jobs.submit(backend, queue_edition(backend, campaign, build)).id)
    except REFUSALS as error:
        return _page(backend, present, form.refused(error), sample, trial)
    return go_to("campaigns", campaign, "settings", saved=1, **form.given("starts", "ends"))


def _dates(form: Form) -> Dates:
    try:
        return Dates.model_validate(form.given("starts", "ends"))
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadField("starts" if fault["loc"] == ("starts",) else "ends", advice(fault)) from None


def _build_asked(form: Form) -> EditionRequest | None:
    if form.text("revise"):
        return EditionRequest.model_validate(form.given("revise"))
    return EditionRequest(**dict(_dates(form))) if form.text("action") == "build" else None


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
    return Trial(backend, sample, settings, _dates(form)) if sample.snapshot.line_counts.any() else None


def _are_in_the_way(backend: Backend, present: Campaign, trial: Trial, builds: bool) -> bool:
    """A running import may still mend the faults, and those that are already saved stop only a build."""
    if (job := jobs.last_job(backend, present.dataset, "import", present.dataset)) and not job.finished_at:
        return False
    before = {} if builds else Trial(backend, trial.sample, present, Dates()).faults
    return any(reason not in before.values() for reason in trial.faults.values())


def _with_faults(form: Form, trial: Trial) -> Form:
    for path, reason in trial.faults.items():
        form.refused(BadField(path, reason))
    return form


def _conflict(backend: Backend, present: Campaign, form: Form, merged: CampaignSettings, both: list[str]) -> Response:
    zone = form.text("schedule.time_zone")
    opened = campaign_form.to_form(present, zone).text(campaign_form.OPENED)
    again = campaign_form.to_form(merged, zone).with_values(
        [*form.given("starts", "ends").items(), (campaign_form.OPENED, opened)]
    )
    again.faults[WHOLE] = CONFLICT
    for path in both:
        again.refused(BadField(path, "This was changed elsewhere too. Saving again replaces that change with yours."))
    return _page(backend, present, again, sample_of(backend, present.dataset), None, status=409)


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
