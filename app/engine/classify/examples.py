"""The rows that a classifier learns from, and how text becomes classes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from app.engine.plan import UNKNOWN
from app.engine.types import Floats, Ints
from app.errors import BadInput

MISSING = ("", "?")
LEAST_ROWS = 20
MOST_NAMED_CLASSES = 100
MOST_NUMERIC_CLASSES = 50  # a numeric target with more values is cut into ranges
RANGES = 10


@dataclass(frozen=True)
class Target:
    labels: Ints  # (rows,): indices into `classes`
    classes: tuple[str, ...]
    values: Floats | None = None  # (classes,), rising, when the target is numeric
    ranged: bool = False


@dataclass(frozen=True)
class Examples:
    """Made by `make_examples`. The same rows in the same order give the same training on any worker."""

    frame: pl.DataFrame
    target: Target | None = None
    users: Ints | None = None
    items: Ints | None = None
    ratings: Floats | None = None

    def __len__(self) -> int:
        return self.frame.height

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        assert self.users is not None and self.items is not None, "only interactions have users and items"
        return self.users, self.items

    def take(self, rows: Ints) -> Examples:
        target = None if self.target is None else replace(self.target, labels=self.target.labels[rows])
        users, items = (None if each is None else each[rows] for each in (self.users, self.items))
        return Examples(self.frame[rows], target, users, items, None if self.ratings is None else self.ratings[rows])


def make_examples(
    frame: pl.DataFrame,
    target: pl.Series | None = None,
    users: Ints | None = None,
    items: Ints | None = None,
    ratings: Floats | None = None,
) -> Examples:
    """Build examples from text columns (String or Categorical) that hold neither ids nor the target.

    With no target, cluster labels are learnt. Interactions also give their user and item indices, and their ratings
    unless they are purchases; `frame` may then have no column. A row with a missing target or an UNKNOWN is left out.
    """
    if not frame.width:
        if users is None:
            raise BadInput("There is no column to learn from. Import attributes, or name some in `features`.")
        frame = pl.DataFrame(height=len(users))
    examples = Examples(frame, None, users, items, ratings)
    usable = np.ones(len(examples), bool) if users is None else np.minimum(*examples.pairs) != UNKNOWN
    if target is not None:
        target = target.cast(pl.String).str.strip_chars()
        usable &= ~target.fill_null("").is_in(MISSING).to_numpy()
        target = target.filter(usable)
    if not usable.all():
        examples = examples.take(np.flatnonzero(usable))
    if len(examples) < LEAST_ROWS:
        rows = "rows" if target is None else f"rows with a value of {target.name!r}"
        raise BadInput(f"Training needs at least {LEAST_ROWS} {rows}, and there are {len(examples)}. Import more.")
    return examples if target is None else replace(examples, target=_read_target(target))


def distinct(texts: Iterable[str | None]) -> tuple[list[str], Ints]:
    """Return the distinct texts, stripped, with "" for a missing one, and each row's index among them."""
    indices: dict[str | None, int] = {}
    codes = np.array([indices.setdefault(text, len(indices)) for text in texts], np.int32)
    stripped = ((text or "").strip() for text in indices)
    return ["" if text in MISSING else text for text in stripped], codes


def as_number(text: str) -> float:
    """Parse a number. Return NaN for anything that float32 cannot hold."""
    try:
        number = float(text)
    except ValueError:
        return math.nan
    return number + 0.0 if abs(number) < 1e38 else math.nan  # adding zero turns −0 into 0


def number_text(number: float) -> str:
    return f"{number:.15g}"


def _read_target(column: pl.Series) -> Target:
    texts = column.unique().sort()
    codes = column.cast(pl.Enum(texts)).to_physical().to_numpy().astype(np.int32)
    numbers = np.array([as_number(text) for text in texts])
    if not np.isnan(numbers).any():
        target = _numeric_target(numbers[codes])
    elif len(texts) <= MOST_NAMED_CLASSES:
        target = Target(codes, tuple(texts))
    else:
        raise BadInput(
            f"The target {column.name!r} has {len(texts):,} different values, and at most {MOST_NAMED_CLASSES} classes "
            "can be learnt. Choose another target, or merge its values."
        )
    if len(target.classes) < 2:
        raise BadInput(
            f"The target {column.name!r} is always {target.classes[0]!r}, so there is nothing to learn. "
            "Choose another target."
        )
    return target


def _numeric_target(numbers: Floats) -> Target:
    values, labels = np.unique(numbers, return_inverse=True)
    if len(values) <= MOST_NUMERIC_CLASSES:
        return Target(labels.astype(np.int32), tuple(map(number_text, values)), values)
    # Cut into quantile ranges. A value goes in the range of its middle row, so a common value gets its own range.
    counts = np.bincount(labels)
    middles = (np.cumsum(counts) - counts / 2) / len(labels)
    _, firsts, ranges = np.unique((middles * RANGES).astype(int), return_index=True, return_inverse=True)
    names = [
        number_text(inside[0]) if len(inside) == 1 else f"{number_text(inside[0])} to {number_text(inside[-1])}"
        for inside in np.split(values, firsts[1:])
    ]
    labels = ranges[labels].astype(np.int32)
    return Target(labels, tuple(names), np.bincount(labels, numbers) / np.bincount(labels), ranged=True)
