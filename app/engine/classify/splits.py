"""Train, test and fold splits. Every worker derives the same ones from the examples and the seed."""

import numpy as np

from app.engine.classify.examples import Examples
from app.engine.classify.settings import Settings
from app.engine.types import Ints

TEST_RANKS = (2, 5, 8)  # of every ten rows, once they are sorted by class
MOST_POOLED = 100_000


def shuffled_rows(examples: Examples, settings: Settings) -> Ints:
    return np.random.default_rng(settings.seed).permutation(len(examples))


def hold_out(examples: Examples, settings: Settings) -> tuple[Ints, Ints]:
    """Return the training 70% and the test 30%, each stratified by class and in random order."""
    rows = shuffled_rows(examples, settings)
    is_test = np.isin(_class_ranks(examples, rows) % 10, TEST_RANKS)
    return rows[~is_test], rows[is_test]


def pool(examples: Examples, settings: Settings) -> Ints:
    """Return the training rows for model selection. Large tables are sampled by user, to keep histories whole."""
    rows, _ = hold_out(examples, settings)
    if examples.users is None or len(rows) <= MOST_POOLED:
        return rows
    users = examples.users[rows]
    turns = np.random.default_rng(settings.seed).permutation(int(users.max()) + 1)[users]
    return rows[turns <= np.partition(turns, MOST_POOLED)[MOST_POOLED]]


def fold(examples: Examples, pooled: Ints, sample: int, folds: int, number: int) -> tuple[Ints, Ints]:
    """Return the rows to fit on, with the sample's first, and one fold of the sample to validate on."""
    chosen = np.flatnonzero(_class_ranks(examples, pooled[:sample]) % folds == number)
    return np.delete(pooled, chosen), pooled[chosen]


def _class_ranks(examples: Examples, rows: Ints) -> Ints:
    """Return each row's rank when sorted by class. Splitting by rank modulo n stratifies even the rarest class."""
    ranks = np.arange(len(rows))
    if examples.target is not None:
        ranks[np.argsort(examples.target.labels[rows], kind="stable")] = np.arange(len(rows))
    return ranks
