import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from app.engine.grouping import assign
from app.engine.grouping.assign import assign_groups, place, top_up
from app.engine.grouping.kmeans import kmeans


def uneven_utility(users, groups):
    rng = np.random.default_rng(0)
    return (rng.random((users, groups)) * np.linspace(1, 0.2, groups) * rng.gamma(2, size=(users, 1))).astype("f4")


def best_total(utility, min_run):
    """Each group has `min_run` seats to fill, and anyone without a seat goes where they like."""
    regret = utility.max(axis=1, keepdims=True) - utility
    users, seats = linear_sum_assignment(np.repeat(regret, min_run, axis=1))
    return utility.max(axis=1).sum() - regret[users, seats // min_run].sum()


@pytest.mark.parametrize("min_run", [1, 10, 30, 50, 60])
def test_assignment_is_within_half_a_percent_of_the_best(min_run):
    utility = uneven_utility(600, 10)
    groups = assign_groups(utility, min_run)
    assert np.bincount(groups, minlength=10).min() >= min_run
    assert utility[np.arange(600), groups].sum() >= 0.995 * best_total(utility, min_run)


def test_bonuses_found_on_a_sample_do_nearly_as_well(monkeypatch):
    utility = uneven_utility(20_000, 8)
    whole = assign_groups(utility, 1500)
    monkeypatch.setattr(assign, "SAMPLE", 4000)
    sampled = assign_groups(utility, 1500)
    assert np.bincount(sampled, minlength=8).min() >= 1500
    assert utility[np.arange(20_000), sampled].sum() >= 0.995 * utility[np.arange(20_000), whole].sum()


def test_indifferent_users_fill_every_group():
    assert np.bincount(assign_groups(np.zeros((12, 4)), 3)).tolist() == [3] * 4


@pytest.mark.parametrize(("width", "form"), [(5, np.asarray), (200, np.asarray), (200, sparse.csr_array)])
def test_kmeans_finds_planted_clusters_far_from_the_origin(width, form):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 6, 500)
    points = 1000 + 10 * rng.normal(size=(6, width))[truth] + rng.normal(size=(500, width))
    labels = kmeans(form(points.astype(np.float32)), 6, seed=0)
    assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == 6


def test_kmeans_keeps_a_minimum_run_despite_outliers():
    points = np.random.default_rng(0).standard_cauchy((300, 3))
    assert np.bincount(kmeans(points, 5, seed=0, min_run=50), minlength=5).min() >= 50


@pytest.mark.parametrize("seed", range(20))
def test_ranges_keep_the_minimum_run_and_lose_little(seed):
    rng = np.random.default_rng(seed)
    utility = (rng.random((600, 6)) * rng.uniform(0.5, 1, 6)).astype(np.float32)
    min_run, groups = int(rng.choice([1, 40, 70, 100])), np.zeros(600, np.int32)
    ranges = np.array_split(np.arange(600), 4)
    placements = [
        place(some, utility[some], utility[some], np.zeros(6, np.float32), 1 + min_run // 4) for some in ranges
    ]
    for each in placements:
        groups[each.users] = each.groups
    top_up(groups, placements, min_run)
    assert np.bincount(groups, minlength=6).min() >= min_run
    best = utility[np.arange(600), assign_groups(utility, min_run)].sum()
    assert utility[np.arange(600), groups].sum() > 0.9 * best
