"""What every method must do, on each kind of data that it takes."""

import io
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from app.engine.methods.registry import METHODS, STRATEGIES, build_plan, fit, load_model
from app.engine.plan import UNKNOWN, PlanRequest, Quota, Rules
from app.errors import BadInput
from tests.engine.histories import NONE, from_matrix, keeps, planted, random_ratings

pytestmark = pytest.mark.parametrize(
    ("method", "kind"), [(name, kind) for name, method in METHODS.items() for kind in method.kinds]
)

SOME = random_ratings(12, 8, 0.6)
DEGENERATE = {
    "one rating": [[3]],
    "one user": [[1, 5, 3]],
    "one item": [[1], [5], [3]],
    "identical users": [[1, 5, NONE, 3]] * 6,
    "a user with one rating": np.vstack([SOME, [4] + [NONE] * 7]),
    "a user with equal ratings": np.vstack([SOME, [2] * 4 + [NONE] * 4]),
    "a user who rated everything": np.vstack([SOME, np.arange(8) % 5 + 1]),
    "a user and an item without ratings": np.pad(SOME, (0, 1), constant_values=NONE),
    "all equal": SOME * 0 + 3,
    "all zero": SOME * 0,
    "negative": SOME * 5 - 15,
    "huge": SOME * 1e30,
    "tiny": SOME * 1e-30,
    "nothing in common": np.where(np.eye(5), 4, NONE),
}


@cache
def fitted_to_planted(method, kind):
    return fit(planted(kind), method, seed=0)


def knowing(model, history):
    return model.with_history(history) if history.kind == "purchases" else model


def every_pair(history):
    return np.mgrid[UNKNOWN : history.n_users, UNKNOWN : history.n_items].reshape(2, -1)


def assert_sound(plan, history, request):
    rules = request.rules
    mailed = np.ones(history.n_users, bool) if rules.mailed is None else rules.mailed
    assert ((plan.groups != UNKNOWN) == mailed).all()
    sizes = np.bincount(plan.groups[mailed])
    assert len(sizes) == len(plan.flyers) <= request.groups
    assert len(sizes) == request.groups or plan.notes
    assert sizes.min() >= rules.min_run
    assert (np.diff(sizes) <= 0).all()
    assert 0 <= plan.fallback < len(sizes)
    for flyer in [*plan.flyers.tolist(), plan.single_flyer.tolist()]:
        assert len(flyer) == len(set(flyer)) == request.flyer_size
        assert keeps(flyer, rules.quotas)
    assert plan.group_scores.shape == plan.group_predictions.shape == (len(sizes), history.n_items)
    answers = (
        plan.group_scores,
        plan.group_predictions,
        plan.single_scores,
        knowing(plan.model, history).predict(*every_pair(history)),
    )
    assert all(np.isfinite(each).all() for each in answers)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_gets_finite_answers(method, kind, case):
    history = from_matrix(DEGENERATE[case], kind)
    request = PlanRequest(min(3, history.n_users), min(2, history.n_items))
    plan = build_plan(history, method, request)
    assert_sound(plan, history, request)
    for row in (DEGENERATE[case][0], [NONE] * history.n_items):
        scores = plan.model.score_new_user(from_matrix([row], kind))
        assert scores.shape == (history.n_items,)
        assert np.isfinite(scores).all()


def test_planted_tastes_are_recovered(method, kind):
    plan = fitted_to_planted(method, kind).plan(PlanRequest(3, 12))
    users = np.arange(len(plan.groups))
    assert (plan.flyers[plan.groups] % 3 == users[:, None] % 3).mean() > 0.95
    assert (np.diff(np.take_along_axis(plan.group_scores, plan.flyers, axis=1)) <= 0).all()


def test_a_new_user_is_matched_to_their_taste(method, kind):
    plan = fitted_to_planted(method, kind).plan(PlanRequest(3, 6))
    for taste in range(3):
        row = np.full(60, NONE)
        row[taste:18:3] = 5
        scores = plan.model.score_new_user(from_matrix([row], kind))
        assert (plan.flyers[scores[plan.flyers].sum(axis=1).argmax()] % 3 == taste).all()


def test_the_seed_decides_everything_and_the_thread_count_nothing(method, kind, monkeypatch):
    history = planted(kind, n_users=700, n_items=90)
    plans = []
    for threads in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        plans.append(build_plan(history, method, PlanRequest(7, 5, seed=4)))
    plans.append(fit(history, method, seed=4).plan(PlanRequest(7, 5, seed=4)))
    for plan in plans[1:]:
        for name in ("groups", "flyers", "group_scores", "group_predictions", "single_flyer"):
            np.testing.assert_array_equal(getattr(plan, name), getattr(plans[0], name))


def test_the_model_survives_being_stored(method, kind):
    fitted = fitted_to_planted(method, kind)
    model, file = fitted.plan(PlanRequest(2, 4)).model, io.BytesIO()
    np.savez(file, **model.arrays())
    file.seek(0)
    loaded = load_model(method, dict(np.load(file, allow_pickle=False)))
    pairs = every_pair(fitted.history)
    np.testing.assert_array_equal(*(knowing(each, fitted.history).predict(*pairs) for each in (loaded, model)))


def test_a_forgotten_user_is_an_unknown_user(method, kind):
    fitted = fitted_to_planted(method, kind)
    model = fitted.plan(PlanRequest(2, 4)).model
    if kind == "purchases":  # it holds nobody, and with their history it predicts as when it was fitted
        assert not len(model.arrays()["histories.items"])
        pairs = every_pair(fitted.history)
        np.testing.assert_array_equal(
            knowing(model, fitted.history).predict(*pairs), fitted.planner.model.predict(*pairs)
        )
        return
    forgotten = load_model(method, model.forget(np.array([7])).arrays())

    def ratings(model, user):
        return model.predict(np.full(60, user), np.arange(60))

    assert not np.allclose(ratings(model, 7), ratings(model, UNKNOWN))
    np.testing.assert_allclose(ratings(forgotten, 7), ratings(forgotten, UNKNOWN), rtol=1e-5)
    np.testing.assert_allclose(ratings(forgotten, 8), ratings(model, 8), rtol=1e-5)


def test_users_without_history_get_the_fallback_and_unseen_items_stay_off(method, kind):
    history = replace(planted(kind), n_users=243, n_items=70)
    plan = build_plan(history, method, PlanRequest(3, 6))
    assert (plan.groups[240:] == plan.fallback).all()
    assert plan.flyers.max() < 60


def test_only_users_without_history_are_mailed(method, kind):
    history = replace(planted(kind), n_users=244)
    request = PlanRequest(2, 3, rules=Rules(mailed=np.arange(244) >= 240, min_run=2))
    assert_sound(build_plan(history, method, request), history, request)


def test_hit_weights_steer_the_flyers(method, kind):
    weights = np.where(np.arange(60) >= 45, 1.0, 0.001)
    plan = fitted_to_planted(method, kind).plan(PlanRequest(3, 4, rules=Rules(hit_weights=weights)))
    assert plan.flyers.min() >= 45


def test_progress_rises_and_can_stop_the_work(method, kind):
    shares = []
    build_plan(planted(kind), method, PlanRequest(3, 4), lambda share, stage: shares.append(share))
    assert len(shares) > 3
    assert (np.diff([0, *shares, 1]) >= -1e-9).all()

    def stop(share, stage):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        build_plan(planted(kind), method, PlanRequest(3, 4), stop)


@st.composite
def requests(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    mailed = rng.random(240) < draw(st.sampled_from([0.1, 0.5, 1]))
    groups = draw(st.integers(1, 8))
    quotas = [Quota("pinned", rng.choice(60, 1), least=1), Quota("excluded", rng.choice(60, 15), most=0)]
    for _ in range(draw(st.integers(0, 6))):
        least = draw(st.integers(0, 2))
        quotas.append(Quota("category", rng.choice(60, 20), least, least + draw(st.integers(0, 2))))
    min_run = max(1, int(mailed.sum() // groups * draw(st.sampled_from([0, 0.5, 1]))))
    weights = rng.integers(0, 4, 60).astype(float) if draw(st.booleans()) else None
    rules = Rules(tuple(quotas), mailed, weights, draw(st.booleans()), min_run)
    return PlanRequest(groups, draw(st.integers(3, 8)), draw(st.sampled_from(list(STRATEGIES))), rules)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(request=requests())
def test_every_plan_obeys_every_rule(method, kind, request):
    fitted = fitted_to_planted(method, kind)
    try:
        plan = fitted.plan(request)
    except BadInput as refusal:
        assume("No flyer of" not in str(refusal))
        raise
    assert_sound(plan, fitted.history, request)
