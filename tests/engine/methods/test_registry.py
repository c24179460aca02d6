import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from app.engine.methods.registry import build_plan, warm_up
from app.engine.plan import PlanRequest, Quota, Rules
from app.errors import BadInput
from tests.engine.histories import NONE, from_matrix, random_ratings

SMALL = from_matrix(random_ratings(10, 6, 0.7))
PINNED, EXCLUDED = Quota("pin tea", np.array([1]), least=1), Quota("no drinks", np.array([1, 2]), most=0)


@pytest.mark.parametrize(
    ("history", "method", "plan_request", "cause"),
    [
        (from_matrix([[NONE]]), "best-rating", PlanRequest(1, 1), "empty"),
        (SMALL, "best-guess", PlanRequest(1, 1), "no method 'best-guess'"),
        (SMALL, "best-rating", PlanRequest(1, 1, "vote"), "no strategy 'vote'"),
        (SMALL, "best-rating", PlanRequest(0, 1), "at least 1"),
        (SMALL, "best-rating", PlanRequest(11, 1), r"more groups \(11\) than customers to mail \(10\)"),
        (SMALL, "best-rating", PlanRequest(4, 1, rules=Rules(mailed=np.arange(10) < 3)), r"to mail \(3\)"),
        (SMALL, "best-rating", PlanRequest(1, 1, rules=Rules(mailed=np.zeros(10, bool))), "no customer to mail"),
        (SMALL, "best-rating", PlanRequest(1, 7), "larger than the catalogue of 6"),
        (SMALL, "best-rating", PlanRequest(3, 1, rules=Rules(min_run=4)), "3 groups with a minimum run of 4"),
        (SMALL, "best-rating", PlanRequest(1, 1, rules=Rules(hit_weights=np.full(6, np.nan))), "weight of a hit"),
        (SMALL, "best-rating", PlanRequest(1, 2, rules=Rules((PINNED, EXCLUDED))), "pin tea; no drinks"),
        (replace(SMALL, kind="purchases"), "best-rating", PlanRequest(1, 1), "needs ratings.*holds purchases"),
        (replace(SMALL, n_users=70_000), "predict-and-cluster", PlanRequest(1, 1), "Use best-rating"),
        (replace(SMALL, n_users=50_000, n_items=30_000), "cluster-and-predict", PlanRequest(1, 1), "Use best-rating"),
    ],
)
def test_refusals_name_the_cause_before_any_work(history, method, plan_request, cause):
    stages = []
    with pytest.raises(BadInput, match=cause):
        build_plan(history, method, plan_request, lambda share, stage: stages.append(stage))
    assert not stages


def test_serving_a_stored_rating_model_needs_numpy_alone():
    program = """
import sys
import numpy as np
from app.engine.methods.registry import load_model
table, pair = np.ones((2, 2)), np.array([0])
factors = {"users": table, "items": table, "user_precision": table, "scale": np.ones(4)}
load_model("best-rating", factors).predict(pair, pair)
load_model("predict-and-cluster", {"steps": table, "scale": np.ones(2)}).predict(pair, pair)
print(sorted({"numba", "scipy", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_real_use_compiles_nothing_that_warming_up_has_not():
    from app.engine.grouping.greedy import fill_greedily
    from app.engine.methods.best_rating.gibbs import _draw_rows
    from app.engine.methods.paper.neighbours import _offsets, _similarities

    warm_up()
    history = from_matrix(random_ratings(300, 100, 0.2))
    history.values.flags.writeable = history.items.flags.writeable = history.users.flags.writeable = False
    for method in ("best-rating", "predict-and-cluster"):
        build_plan(history, method, PlanRequest(4, 3))
    assert [len(kernel.signatures) for kernel in (fill_greedily, _draw_rows, _offsets, _similarities)] == [1] * 4
