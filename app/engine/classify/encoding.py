"""Encode text columns as numbers. Each distinct text is parsed once, which is fast for one row or a million."""

import re
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import chdtrc

from app.engine.classify.examples import as_number, distinct, number_text
from app.engine.types import Floats, Ints

NUMERIC_SHARE = 0.95  # a few stray words do not make a column of numbers nominal
MOST_CODES = 50  # a numeric column with so few values may hold codes, so each value gets an indicator too
MOST_NAMES = 100  # a nominal column with more values is also read word by word
COMMON_INDICATORS = 48
MOST_INDICATORS = 160
SIGNIFICANCE = 0.02
LEAST_SHARE = 0.002  # of the rows, for a value or word to get an indicator
MOST_DEVIATIONS = 10
WORD = re.compile(r"\w+")


@dataclass
class Column:
    name: str
    numeric: bool
    wordy: bool = False
    mean: float = 0.0
    deviation: float = 0.0  # zero when the column yields no number
    indicators: dict[str, int] = field(default_factory=dict)  # token to column index; "" stands for missing

    @property
    def width(self) -> int:
        return len(self.indicators) + bool(self.deviation)

    def tokens(self, text: str) -> set[str]:
        if self.numeric:
            number = as_number(text)
            return {"" if np.isnan(number) else number_text(number)}
        if self.wordy:
            return {part.strip() for part in text.lower().split("|")} | set(WORD.findall(text.lower()))
        return {part.strip() for part in text.split("|")}

    def encode(self, texts: list[str]) -> Floats:
        """(texts, width): the indicators, then the standardised number, which is 0 when missing."""
        table = np.zeros((len(texts), self.width), np.float32)
        for row, text in enumerate(texts):
            for token in self.tokens(text) & self.indicators.keys():
                table[row, self.indicators[token]] = 1
        if self.deviation:
            scores = (np.array([as_number(text) for text in texts]) - self.mean) / self.deviation
            table[:, -1] = np.where(np.isnan(scores), 0, scores.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS))
        return table


def fit_columns(frame: pl.DataFrame, labels: Ints | None = None) -> list[Column]:
    """Choose an encoding for each column, and drop the columns that yield no feature.

    The columns share one budget of indicators: the commonest tokens first, then those most associated with the class.
    """
    labels = np.zeros(frame.height, int) if labels is None else np.unique(labels, return_inverse=True)[1]
    columns: list[Column] = []
    found: list[tuple[Column, str]] = []
    tables: list[Floats] = [np.zeros((0, labels.max() + 1))]
    for series in frame:
        texts, codes = distinct(series.to_list())
        columns.append(_read_kind(series.name, texts, codes))
        tokens, table = _count_tokens(columns[-1], texts, codes, labels)
        found += [(columns[-1], token) for token in tokens]
        tables.append(table)
    for index in _choose(np.vstack(tables), np.bincount(labels)):
        column, token = found[index]
        column.indicators[token] = len(column.indicators)
    return [column for column in columns if column.width]


def encode(columns: list[Column], frame: pl.DataFrame) -> Floats:
    """(rows, the columns' widths) float32. A column that the frame lacks is missing in every row."""
    matrix = np.empty((frame.height, sum(column.width for column in columns)), np.float32)
    given, start = set(frame.columns), 0
    for column in columns:
        texts, codes = distinct(frame[column.name].to_list() if column.name in given else [None] * frame.height)
        matrix[:, start : start + column.width] = column.encode(texts)[codes]
        start += column.width
    return matrix


def _read_kind(name: str, texts: list[str], codes: Ints) -> Column:
    numbers = np.array([as_number(text) for text in texts])[codes]
    numbers = numbers[~np.isnan(numbers)]
    present = np.array([bool(text) for text in texts])[codes].sum()
    if not len(numbers) or len(numbers) < NUMERIC_SHARE * present:
        return Column(name, numeric=False, wordy=len(texts) > MOST_NAMES)
    deviation = float(numbers.std()) if np.ptp(numbers) else 0.0
    return Column(name, numeric=True, mean=float(numbers.mean()), deviation=deviation)


def _count_tokens(column: Column, texts: list[str], codes: Ints, labels: Ints) -> tuple[list[str], Floats]:
    """Return the tokens, in a fixed order, and (tokens, classes) counts of the rows that hold each."""
    indices: dict[str, int] = {}
    only_missing = column.numeric and len(texts) > MOST_CODES
    holders = [
        (indices.setdefault(token, len(indices)), code)
        for code, text in enumerate(texts)
        for token in sorted(column.tokens(text))
        if not (only_missing and token)
    ]
    tokens, held_by = np.array(holders, int).reshape(-1, 2).T
    holds = csr_array((np.ones(len(tokens)), (tokens, held_by)), shape=(len(indices), len(texts)))
    return list(indices), (holds @ csr_array((np.ones(len(codes)), (codes, labels)))).toarray()


def _choose(counts: Floats, class_sizes: Ints) -> list[int]:
    rows, total = counts.sum(axis=1), class_sizes.sum()
    usable = np.flatnonzero((rows >= max(2, LEAST_SHARE * total)) & (rows < total))
    usable = usable[np.argsort(-rows[usable], kind="stable")]
    if len(class_sizes) == 1:
        return usable[:MOST_INDICATORS].tolist()
    common, others = usable[:COMMON_INDICATORS], usable[COMMON_INDICATORS:]
    expected = np.outer(rows[others], class_sizes / total)
    p_values = chdtrc(len(class_sizes) - 1, ((counts[others] - expected) ** 2 / expected).sum(axis=1))  # χ² test
    significant = others[np.argsort(p_values, kind="stable")[: np.count_nonzero(p_values < SIGNIFICANCE)]]
    return [*common.tolist(), *significant.tolist()][:MOST_INDICATORS]
