"""The evaluation and back-test jobs."""

from app.engine.evaluation.backtest import backtest, hold_out, with_advice
from app.engine.evaluation.cross_validation import FoldResult, evaluate_fold, summarise
from app.engine.methods.registry import check_method
from app.engine.plan import PlanRequest
from app.engine.types import within
from app.services.datasets.snapshot import load_snapshot
from app.services.datasets.views import TableView
from app.services.editions.build_job import read_campaign, require_lines, rules_of
from app.services.evaluation.requests import BacktestSettings, EvaluationSettings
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
    view = TableView(context.dataset, context.revision)
    snapshot = load_snapshot(context.backend, view, settings.rules.named_items, backdated=True)
    require_lines(context, snapshot)
    holdout, period = hold_out(snapshot.history, settings.seed)
    rules, _ = rules_of(context, campaign, snapshot)
    assert rules.mailed is not None
    groups = asked.groups or [n for n in TRIAL_GROUPS if n == 1 or n * rules.min_run * 2 <= rules.mailed.sum()]
    requests = [
        PlanRequest(n, settings.flyer_size, settings.strategy, rules, settings.seed) for n in sorted(set(groups))
    ]
    result = backtest(holdout, settings.method, requests, within(context.progress, 0.1, 1))
    with context.write() as session:
        advised = with_advice(result, asked.cost_per_version, asked.value_per_hit)
        context.succeed(session, {"held_out": period} | advised)
