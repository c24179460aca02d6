import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from app.engine.classify import search, splits
from app.engine.classify.classifiers import CLASSIFIERS
from app.engine.classify.clusterers import CLUSTERERS
from app.engine.classify.examples import make_examples
from app.engine.classify.report import Report
from app.engine.classify.search import refit, run_part, train
from app.engine.classify.settings import Settings
from app.errors import BadInput
from tests.engine.classify.tables import products, ratings

QUICK = Settings(folds=3)
FEW = ("hoeffding-tree", "decision-tree", "knn", "naive-bayes", "logistic-regression")


@pytest.fixture
def few_classifiers(monkeypatch):
    """The ensembles take most of a search's time, and have their own tests."""
    monkeypatch.setattr(search, "CLASSIFIERS", {name: CLASSIFIERS[name] for name in FEW})


def test_a_default_search_learns_a_bare_ratings_file():
    examples, shares = ratings(), []
    trained = train(examples, QUICK, progress=lambda share, stage: shares.append(share))
    report, test = trained.report, trained.report.test
    assert test.accuracy > 0.9
    assert test.baseline_accuracy == 0.5
    assert np.sum(test.confusion) == test.rows == sum(user.rows for user in test.users) == 108
    assert np.trace(test.confusion) == pytest.approx(sum(user.rows * user.accuracy for user in test.users))
    assert {entry.recipe.classifier for entry in report.leaderboard} == set(CLASSIFIERS)
    assert {entry.recipe.clusterer for entry in report.leaderboard} == {None, *CLUSTERERS}
    assert (report.leaderboard[0].folds, report.leaderboard[-1].folds) == (3, 2)
    assert Report.model_validate_json(report.model_dump_json()) == report
    assert shares == sorted(shares)
    asked = pl.DataFrame(), *examples.pairs
    again = refit(examples, report.settings, report.recipe)
    assert (again.predict(*asked).probabilities == trained.model.predict(*asked).probabilities).all()


def test_accuracy_on_shuffled_targets_is_chance(few_classifiers):
    report = train(ratings(200, 5, noise=True), QUICK).report  # with five ratings a user, any leak would be large
    assert report.test.accuracy == pytest.approx(1 / 3, abs=0.07)
    assert max(entry.accuracy for entry in report.leaderboard) < 0.42


def test_a_full_search_gives_the_papers_tables(few_classifiers):
    report = train(ratings(), Settings(search="full", folds=2)).report
    tables = report.paper_tables
    assert len(report.leaderboard) == len(FEW) * 11
    assert len(tables.pairs) == len(FEW) * 6
    assert all((pair.cluster_label_accuracy is None) == (pair.clusterer is None) for pair in tables.pairs)
    assert [row.clusterer for row in tables.clusterers] == list(CLUSTERERS)
    assert len(tables.users) == 15
    assert set(tables.users[0].cluster_label_accuracy) == set(CLUSTERERS)
    assert report.shuffled_accuracy < 0.6 < 0.9 < report.test.accuracy


def test_easy_cluster_labels_are_not_taken_for_accuracy_on_the_target(few_classifiers):
    frame, kinds = products(300)
    report = train(make_examples(frame, kinds.shuffle(seed=0)), Settings(search="full", folds=2)).report
    assert max(pair.cluster_label_accuracy or 0 for pair in report.paper_tables.pairs) > 0.98
    assert max(row.clusters_to_classes_accuracy for row in report.paper_tables.clusterers) < 0.45
    assert report.test.accuracy < 0.45


def test_with_no_target_the_clusters_are_learnt(few_classifiers):
    frame, kinds = products()
    trained = train(make_examples(frame), Settings(clusters=3, folds=2))
    assert trained.report.measured_on == "cluster labels"
    assert trained.report.test.accuracy > 0.95
    assert len(set(zip(kinds, trained.model.predict(frame).classes, strict=True))) == len(trained.model.classes) == 3


def test_a_winner_that_cannot_be_stored_gives_way(few_classifiers):
    report = train(make_examples(*products()), Settings(search="full", folds=2)).report
    assert (report.leaderboard[0].recipe.classifier, report.leaderboard[0].servable) == ("hoeffding-tree", False)
    assert report.recipe.classifier != "hoeffding-tree"
    assert "not served" in report.notes[0]


def test_parts_run_anywhere_in_any_order(few_classifiers):
    def elsewhere(parts):
        results = [run_part(ratings(), QUICK, json.loads(json.dumps(part))) for part in reversed(parts)]
        return json.loads(json.dumps(results[::-1]))

    assert train(ratings(), QUICK, elsewhere).report == train(ratings(), QUICK).report


def test_choosing_on_samples_never_reads_the_test_rows(few_classifiers, monkeypatch):
    monkeypatch.setattr(splits, "MOST_POOLED", 200)
    monkeypatch.setattr(search, "SCREENING_ROWS", 60)
    monkeypatch.setattr(search, "FINAL_ROWS", 120)
    examples = ratings()
    before = train(examples, QUICK).report.leaderboard
    examples.ratings[splits.hold_out(examples, QUICK)[1]] = 1000
    assert train(examples, QUICK).report.leaderboard == before
    assert (before[0].rows, before[-1].rows) == (120, 40)


@pytest.mark.filterwarnings("error")
def test_the_fewest_rows_with_classes_rarer_than_the_folds():
    frame, kinds = products(20)
    trained = train(make_examples(frame, kinds.scatter([0, 1], ["lone", "single"])), Settings(folds=2))
    assert len(trained.model.classes) == 5
    assert trained.report.test.rows == 6


def test_columns_that_say_nothing_are_refused():
    frame = pl.DataFrame({"name": [f"n{row}" for row in range(120)], "same": ["x"] * 120})
    with pytest.raises(BadInput, match="No column helps"):
        train(make_examples(frame, products()[1]), QUICK)


def test_settings_and_reports_load_without_scikit_learn():
    code = "import sys, app.engine.classify.report; sys.exit('sklearn' in sys.modules or 'scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
