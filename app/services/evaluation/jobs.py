"""The evaluation and back-test jobs."""

from dataclasses import replace

import polars as pl

from app.engine.evaluation.backtest import backtest, hold_out, with_break_even
from app.engine.evaluation.cross_validation import FoldResult, evaluate_fold, summarise
from app.engine.methods.registry import check_method
from app.engine.types import within
from app.formats.read.options import MONEY
from app.services.campaigns.audience import choose_audience
from app.services.campaigns.mailing import for_mailing
from app.services.campaigns.rules import check_rules, translate
from app.services.campaigns.settings import CampaignSettings
from app.services.datasets.activity import paid
from app.services.datasets.snapshot import backdated, load_snapshot
from app.services.datasets.survey import usable_lines
from app.services.datasets.views import TableView
from app.services.editions.build_job import flyers_in, last_mailed, read_campaign, require_lines
from app.services.evaluation.requests import BacktestSettings, EvaluationSettings, backtest_inputs
from app.services.jobs.context import JobContext
from app.services.jobs.parts import Part, Solver, spread

PAPER_GROUPS = (20, 50, 200, 500)
TRIAL_GROUPS = (1, 2, 5, 10, 20, 50)


def run_evaluation(context: JobContext) -> None:
    settings = EvaluationSettings(**context.job.arguments)
    context.progress(0, "evaluating")
    methods = dict.fromkeys(settings.methods)
    parts = [{"method": method, "fold": fold} for method in methods for fold in range(settings.folds)]
    results = spread(context, fold_solver(context), parts, share_of_job=1)
    with context.write() as session:
        context.succeed(session, summarise(results))


def fold_solver(context: JobContext) -> Solver:
    settings = EvaluationSettings(**context.job.arguments)
    history = load_snapshot(context.backend, TableView(context.dataset, context.revision)).history
    for method in settings.methods:
        check_method(history, method)
    groups = [n for n in PAPER_GROUPS if n < history.n_users] if settings.groups is None else settings.groups

    def solve(part: Part) -> FoldResult:
        size, strategy, folds, seed = settings.flyer_size, settings.strategy, settings.folds, settings.seed
        return evaluate_fold(history, part["method"], groups, size, strategy, part["fold"], folds, seed)

    return solve


def run_backtest(context: JobContext) -> None:
    asked = BacktestSettings(**context.job.arguments)
    campaign, settings = read_campaign(context)
    view = TableView(context.dataset, context.revision, before=asked.starts)
    snapshot = load_snapshot(context.backend, view, settings.rules.named_items)
    require_lines(view, snapshot)
    mailing = for_mailing(context.backend, view, snapshot, settings, asked)
    snapshot = backdated(context.backend, view, mailing.snapshot)
    list(check_rules(snapshot, settings.rules))
    audience = choose_audience(snapshot, settings, mailing.starts)
    request, _ = translate(snapshot, settings, audience, flyers_in(context, campaign, last_mailed(context, campaign)))
    rules = replace(request.rules, mailed=(mailed := audience.pieces("targeted", "single-flyer")))
    holdout, period = hold_out(snapshot.by_household(audience.addressees).history, settings.seed)
    groups = asked.groups or [n for n in TRIAL_GROUPS if n == 1 or n * rules.min_run * 2 <= mailed.sum()]
    requests = [replace(request, groups=n, rules=rules) for n in sorted(set(groups))]
    result = backtest(holdout, settings.method, requests, within(context.progress, 0.1, 1))
    result = with_break_even(result, *_money(context, asked, settings, view))
    with context.write() as session:
        context.succeed(session, {"held_out": period, "inputs": backtest_inputs(context.revision, settings)} | result)


def _money(
    context: JobContext, asked: BacktestSettings, settings: CampaignSettings, view: TableView
) -> tuple[float, float, float | None]:
    """The cost of a piece and of a version, and the margin on a hit: by default, that on an average line."""
    costs, value = settings.costs, asked.value_per_hit
    if costs and value is None:
        slices = usable_lines(context.backend.db, view, MONEY)
        sums = pl.concat(
            each.select(paid=paid(each).filter(pl.col("value") > 0)).select(pl.sum("paid"), lines=pl.count("paid"))
            for each in slices
        ).sum()
        value = costs.margin * sums["paid"][0] / sums["lines"][0] if sums["lines"][0] else None
    per_version = asked.cost_per_version if asked.cost_per_version is not None else costs.per_version if costs else 0
    return costs.per_piece if costs else 0, per_version, value
