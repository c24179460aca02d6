"""A campaign's back-test, and the evaluation of methods on a dataset."""

from typing import Any, cast

from fastapi import Response

from app.console import campaign_form
from app.console.charts import evaluation_curves, gain_curve
from app.console.edits import guarded, if_outdated
from app.console.forms import REFUSALS, WHOLE, Form, join_list
from app.console.frames import campaign_page
from app.console.rendering import go_to, render
from app.console.routing import Posted, router
from app.engine.evaluation.cross_validation import EvaluationResult, winners
from app.engine.methods.registry import METHODS
from app.services.campaigns import campaigns
from app.services.common.fields import BadField
from app.services.datasets import datasets
from app.services.evaluation import requests
from app.services.evaluation.requests import BacktestSettings, EvaluationSettings
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
GAIN, EVALUATION = "/campaigns/{campaign:id}/gain", "/datasets/{dataset:id}/evaluation"
COSTS = ("costs.per_piece", "costs.per_version", "costs.margin")


@pages.get(GAIN)
def gain_page(backend: Stores, campaign: Named) -> Response:
    return _gain(backend, campaigns.get_campaign(backend, campaign))


@pages.post(GAIN)
def run_backtest(backend: Stores, campaign: Named, posted: Posted) -> Response:
    form, present = Form(posted), campaigns.get_campaign(backend, campaign)
    try:
        given = {"groups": form.listed("groups") or None, "value_per_hit": form.number("value_per_hit")}
        asked = BacktestSettings.model_validate(given | form.given("starts", "ends"))
        if refusal := _save_costs(backend, present, form):
            return refusal
        jobs.submit(backend, requests.queue_backtest(backend, campaign, asked))
    except REFUSALS as error:
        return _gain(backend, present, form.refused(error, near="ends" if form.given("starts", "ends") else WHOLE))
    return go_to("campaigns", campaign, "gain")


@pages.post(f"{GAIN}/choice")
def choose_number(backend: Stores, campaign: Named, posted: Posted) -> Response:
    """The costs come with it, so that going on loses nothing that was typed."""
    form, present = Form(posted), campaigns.get_campaign(backend, campaign)
    try:
        if refusal := _save_costs(backend, present, form):
            return refusal
    except REFUSALS as error:
        return _gain(backend, present, form.refused(error))
    return go_to("campaigns", campaign, "settings", groups=form.text("chosen") or None)


def _save_costs(backend: Backend, present: campaigns.Campaign, form: Form) -> Response | None:
    """Returns the page to show if they were saved elsewhere meanwhile."""
    if not any(name in form.values for name in COSTS):
        return None
    if merged := if_outdated(form, campaign_form.to_form(present), COSTS):
        return _gain(backend, present, merged)
    if (costs := campaign_form.FIELDS["costs"].read(form, "costs")) != campaign_form.as_shown(present)["costs"]:
        campaigns.change_campaign(backend, present.name, costs=costs)
    return None


def _gain(backend: Backend, campaign: campaigns.Campaign, form: Form | None = None) -> Response:
    latest = requests.latest(backend, campaign.dataset, "backtest", campaign.name)
    asked = BacktestSettings(**latest.asked)
    fields = asked.model_dump() | {"groups": join_list(asked.groups or [])}
    form = form or guarded(campaign_form.to_form(campaign), COSTS).with_values(fields.items())
    chart = latest.result and gain_curve(latest.result)
    return campaign_page("gain", backend, campaign, form, **vars(latest), chart=chart)


@pages.get(EVALUATION)
def evaluation_page(backend: Stores, dataset: Named) -> Response:
    return _evaluation(backend, dataset)


@pages.post(EVALUATION)
def run_evaluation(backend: Stores, dataset: Named, posted: Posted) -> Response:
    form = Form(posted)
    try:
        if not form.texts("methods"):
            raise BadField("methods", "Tick at least one.")
        asked = {"methods": form.texts("methods"), "groups": form.listed("groups") or None, "folds": form.text("folds")}
        jobs.submit(backend, requests.queue_evaluation(backend, dataset, EvaluationSettings.model_validate(asked)))
    except REFUSALS as error:
        return _evaluation(backend, dataset, form.refused(error, near="methods"))
    return go_to("datasets", dataset, "evaluation")


def _evaluation(backend: Backend, dataset: str, form: Form | None = None) -> Response:
    latest = requests.latest(backend, dataset, "evaluation", dataset)
    asked = EvaluationSettings(**latest.asked)
    ticked = [("methods", method) for method in asked.methods]
    form = form or Form.of([*ticked, ("groups", join_list(asked.groups or [])), ("folds", asked.folds)])
    curves = latest.result and evaluation_curves(latest.result)
    best = latest.result and winners(cast(EvaluationResult, latest.result))
    shown: dict[str, Any] = {
        "curves": curves,
        "winners": best,
        "zone": datasets.get_summary(backend, dataset).time_zone,
    }
    return render("evaluation", form, dataset=dataset, methods=METHODS, **vars(latest) | shown)
