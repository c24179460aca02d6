from typing import get_args

import numpy as np
import pytest

from app.engine.classify.classifiers import CLASSIFIERS, fit_classifier
from app.engine.classify.clusterers import CLUSTERERS, fit_clusters
from app.engine.classify.collaborative import fit_collaborative, out_of_fold, select_features
from app.engine.classify.settings import ClassifierName, ClustererName
from tests.engine.classify.tables import ratings


def blobs(rows, seed=0):
    labels = np.arange(rows) % 3
    return (np.eye(3)[labels] * 12 + np.random.default_rng(seed).normal(size=(rows, 3))).astype(np.float32), labels


def test_the_names_are_those_of_the_dictionaries():
    assert tuple(CLASSIFIERS) == get_args(ClassifierName)
    assert tuple(CLUSTERERS) == get_args(ClustererName)


@pytest.mark.parametrize("name", CLUSTERERS)
def test_clusterers_find_planted_groups_and_place_new_rows(name):
    clusters = fit_clusters(name, blobs(150)[0], 3, seed=0)
    x, planted = blobs(60, seed=1)
    assert len(set(zip(planted, clusters.labels(x), strict=True))) == len(set(clusters.labels(x))) == 3
    assert np.allclose(clusters.membership(x).sum(axis=1), 1)


@pytest.mark.parametrize("name", CLUSTERERS)
@pytest.mark.parametrize("different", [1, 2])
def test_there_are_no_more_clusters_than_different_rows(name, different):
    x = np.tile(np.eye(2, dtype=np.float32)[:different], (10, 1))
    assert len(fit_clusters(name, x, 5, seed=0).centres) == different


def test_cascade_chooses_its_own_number():
    assert len(fit_clusters("cascade-k-means", blobs(150)[0], 7, seed=0).centres) == 3


def test_only_em_shares_a_row_between_clusters():
    x = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    assert [name for name in CLUSTERERS if fit_clusters(name, x, 2, 0).membership(x).max(axis=1).min() < 1] == ["em"]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_learn_beside_an_absent_and_a_lone_class(name):
    x, labels = blobs(150)
    labels = labels * 2
    labels[0] = 1
    asked, truth = blobs(60, seed=1)
    probabilities = fit_classifier(name, x, labels, seed=0).probabilities(asked, 5)
    assert np.mean(probabilities.argmax(axis=1) == truth * 2) > 0.9
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert np.allclose(probabilities[:, 3], 0)


def test_boosting_with_nothing_to_learn_answers_the_class_shares():
    x = np.array([[0], [0], [1], [1]] * 4, np.float32)
    ensemble = fit_classifier("boosted-decision-tree", x, np.arange(16) % 2, seed=0)
    assert np.allclose(ensemble.probabilities(x, 2), 0.5)


def test_the_hoeffding_tree_splits_on_few_rows():
    assert fit_classifier("hoeffding-tree", *blobs(800), seed=0).members[0].tree_.n_nodes > 1


def test_a_rows_collaborative_features_ignore_its_own_rating():
    examples = ratings()
    rows = np.random.default_rng(0).permutation(len(examples))
    indices = np.append(np.arange(len(rows)), 0)  # the first row comes again, as a copy does
    pairs = [column[rows[indices]] for column in examples.pairs]
    before = out_of_fold(examples, rows, indices, *pairs, seed=0)
    examples.ratings[rows[0]] = 100
    examples.target.labels[rows[0]] = (examples.target.labels[rows[0]] + 1) % 3
    after = out_of_fold(examples, rows, indices, *pairs, seed=0)
    assert (before[[0, -1]] == after[0]).all()
    assert (before[-2] != after[-2]).any()


def test_counts_mean_the_same_in_training_and_in_prediction():
    examples = ratings()
    rows = np.random.default_rng(0).permutation(len(examples))
    pairs = [column[rows] for column in examples.pairs]
    learnt = out_of_fold(examples, rows, np.arange(len(rows)), *pairs, seed=0)
    asked = fit_collaborative(examples, rows, seed=0).features(*pairs)
    assert np.allclose(learnt.mean(axis=0), asked.mean(axis=0), atol=0.12)


def test_only_essential_and_significant_features_are_kept():
    labels = np.arange(600) % 3
    features = np.random.default_rng(0).normal(size=(600, 8))
    features[:, 4] += labels == 1
    features[:, 5], features[:, 6] = features[:, 4], 1
    assert select_features(features, labels, essential=[2]).tolist() in ([2, 4], [2, 5])
