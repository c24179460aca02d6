import io
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import sklearn
import skops.io
from skops.io.exceptions import UntrustedTypesFoundException

from app.engine.classify.classifiers import CLASSIFIERS
from app.engine.classify.examples import make_examples
from app.engine.classify.model import StaleModel, load
from app.engine.classify.search import refit
from app.engine.classify.settings import Recipe, Settings
from tests.engine.classify.tables import products, ratings, tastes

PLAIN = Recipe(classifier="logistic-regression")
RECIPES = [
    *(Recipe(classifier=name) for name, classifier in CLASSIFIERS.items() if classifier.servable),
    Recipe(classifier="knn", clusterer="em", clusters_as="features"),
    Recipe(classifier="knn", clusterer="hierarchical", clusters_as="labels"),
]


@pytest.fixture(scope="module")
def stored():
    return refit(ratings(), Settings(), PLAIN).to_bytes()


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: f"{recipe.classifier}-{recipe.clusterer}")
def test_a_loaded_model_answers_as_the_fitted_one(recipe):
    model = refit(make_examples(*products()), Settings(), recipe)
    frame, kinds = products(30, seed=1)
    loaded = load(model.to_bytes())
    classes, probabilities = loaded.predict(frame)
    assert classes == kinds.to_list()
    assert (probabilities == model.predict(frame).probabilities).all()
    assert np.allclose(loaded.predict(frame[:1]).probabilities, probabilities[:1], atol=1e-5)


def test_a_bare_ratings_file_predicts_and_ranks(stored):
    model = load(stored)
    classes, probabilities = model.predict(pl.DataFrame(), np.array([0, 0, 1]), np.array([0, 1, 1]))
    assert classes == ["1", "2.5", "4"]
    assert np.allclose(model.ranking_scores(probabilities), [1, 2.5, 4], atol=0.3)


def test_unknown_and_new_users_get_the_same_prediction(stored):
    probabilities = load(stored).predict(pl.DataFrame(), np.array([-1, 30, 999]), np.array([1, 1, 1])).probabilities
    assert np.allclose(probabilities, probabilities[0])
    assert np.isclose(probabilities[0].sum(), 1)


def test_rows_may_lack_columns_or_be_none():
    model = refit(make_examples(*products()), Settings(), PLAIN)
    assert model.predict(pl.DataFrame({"weight": ["21"], "colour": ["mauve"], "new": ["x"]})).classes == ["tea"]
    assert len(model.predict(pl.DataFrame([{}, {}])).classes) == 2
    assert model.predict(pl.DataFrame()).classes == []


def test_another_scikit_learn_asks_for_a_refit(stored, monkeypatch):
    monkeypatch.setattr(sklearn, "__version__", "99.0")
    with pytest.raises(StaleModel):
        load(stored)


def test_a_type_off_the_list_is_refused(stored):
    arrays = dict(np.load(io.BytesIO(stored)))
    arrays["members"] = np.frombuffer(skops.io.dumps([Fraction]), np.uint8)
    file = io.BytesIO()
    np.savez(file, **arrays)
    with pytest.raises(UntrustedTypesFoundException):
        load(file.getvalue())


def test_purchases_need_no_ratings():
    users, items = ratings().pairs
    examples = make_examples(pl.DataFrame(), pl.Series(np.where(users % 2, "web", "shop")), users, items)
    model = load(refit(examples, Settings(), PLAIN).to_bytes())
    assert model.predict(pl.DataFrame(), np.array([0, 1]), np.array([0, 0])).classes == ["shop", "web"]


@pytest.mark.parametrize("classifier", ["random-forest", "gradient-boosting"])
def test_collaborative_noise_does_not_drown_the_attributes(classifier):
    model, asked = refit(tastes(seed=0), Settings(), Recipe(classifier=classifier)), tastes(seed=1)
    for pairs in (asked.pairs, (None, asked.items), (asked.users, None), (None, None)):
        right = model.predict(asked.frame, *pairs).probabilities.argmax(axis=1) == asked.target.labels
        assert right.mean() > 0.72  # 0.8 is the most there is, and 0.6 the baseline
