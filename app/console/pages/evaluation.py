"""A campaign's back-test, and the evaluation of methods on a dataset."""

from fastapi import Response

from app.console.charts import evaluation_curves, gain_curve
from app.console.forms import REFUSALS, Form, join_list
from app.console.rendering import go_to, render
from app.console.routing import Posted, router
from app.engine.methods.registry import METHODS
from app.services.campaigns import campaigns
from app.services.evaluation import requests
from app.services.evaluation.requests import BacktestSettings, EvaluationSettings
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
GAIN, EVALUATION = "/campaigns/{campaign:id}/gain", "/datasets/{dataset:id}/evaluation"
COSTS = ("cost_per_version", "value_per_hit")


@pages.get(GAIN)
def gain_page(backend: Stores, campaign: Named) -> Response:
    return _gain(backend, campaign)


@pages.post(GAIN)
def run_backtest(backend: Stores, campaign: Named, posted: Posted) -> Response:
    form = Form(posted)
    try:
        asked = {"groups": form.listed("groups") or None} | {name: form.number(name) for name in COSTS}
        jobs.submit(backend, requests.queue_backtest(backend, campaign, BacktestSettings.model_validate(asked)))
    except REFUSALS as error:
        return _gain(backend, campaign, form.refused(error))
    return go_to("campaigns", campaign, "gain")


def _gain(backend: Backend, name: str, form: Form | None = None) -> Response:
    campaign = campaigns.get_campaign(backend, name)
    latest = requests.latest(backend, campaign.dataset, "backtest", name)
    asked = BacktestSettings(**latest.asked)
    costs = [(cost, getattr(asked, cost)) for cost in COSTS]
    form = form or Form.of([("groups", join_list(asked.groups or [])), *costs])
    return render("gain", form, campaign=campaign, **vars(latest), chart=latest.result and gain_curve(latest.result))


@pages.get(EVALUATION)
def evaluation_page(backend: Stores, dataset: Named) -> Response:
    return _evaluation(backend, dataset)


@pages.post(EVALUATION)
def run_evaluation(backend: Stores, dataset: Named, posted: Posted) -> Response:
    form = Form(posted)
    try:
        asked = {"methods": form.texts("methods"), "groups": form.listed("groups") or None, "folds": form.text("folds")}
        jobs.submit(backend, requests.queue_evaluation(backend, dataset, EvaluationSettings.model_validate(asked)))
    except REFUSALS as error:
        return _evaluation(backend, dataset, form.refused(error))
    return go_to("datasets", dataset, "evaluation")


def _evaluation(backend: Backend, dataset: str, form: Form | None = None) -> Response:
    latest = requests.latest(backend, dataset, "evaluation", dataset)
    asked = EvaluationSettings(**latest.asked)
    ticked = [("methods", method) for method in asked.methods]
    form = form or Form.of([*ticked, ("groups", join_list(asked.groups or [])), ("folds", asked.folds)])
    curves = latest.result and evaluation_curves(latest.result)
    return render("evaluation", form, dataset=dataset, **vars(latest), curves=curves, methods=METHODS)
