"""Which rows do what. Every worker derives the same answer from the examples and the seed."""

import numpy as np

from app.engine.classify.examples import Examples
from app.engine.classify.settings import Settings
from app.engine.types import Ints

TEST_PLACES = (2, 5, 8)  # of every ten rows, once they are sorted by class
MOST_POOLED = 100_000


def shuffled_rows(examples: Examples, settings: Settings) -> Ints:
    return np.random.default_rng(settings.seed).permutation(len(examples))


def hold_out(examples: Examples, settings: Settings) -> tuple[Ints, Ints]:
    """The training 70% and the test 30%, each in random order and with the classes in proportion."""
    rows = shuffled_rows(examples, settings)
    is_test = np.isin(_places(examples, rows) % 10, TEST_PLACES)
    return rows[~is_test], rows[is_test]


def pool(examples: Examples, settings: Settings) -> Ints:
    """The training rows that choosing may see. Many interactions are cut by whole users, who keep their histories."""
    rows, _ = hold_out(examples, settings)
    if examples.users is None or len(rows) <= MOST_POOLED:
        return rows
    users = examples.users[rows]
    turns = np.random.default_rng(settings.seed).permutation(int(users.max()) + 1)[users]
    return rows[turns <= np.partition(turns, MOST_POOLED)[MOST_POOLED]]


def fold(examples: Examples, pooled: Ints, sample: int, folds: int, number: int) -> tuple[Ints, Ints]:
    """The rows to fit on, those of the sample first, and one fold of the sample to validate on."""
    chosen = np.flatnonzero(_places(examples, pooled[:sample]) % folds == number)
    return np.delete(pooled, chosen), pooled[chosen]


def _places(examples: Examples, rows: Ints) -> Ints:
    """Each row's place once they are sorted by class. Dealing these out stratifies, however rare a class is."""
    places = np.arange(len(rows))
    if examples.target is not None:
        places[np.argsort(examples.target.labels[rows], kind="stable")] = np.arange(len(rows))
    return places
