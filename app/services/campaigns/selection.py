"""Which customers or items a selection lets through."""

from collections.abc import Iterable, Iterator
from datetime import date
from itertools import islice

import numpy as np
import polars as pl

from app.engine.types import Mask
from app.errors import BadInput
from app.formats.read.values import parse_numbers
from app.services.campaigns.settings import Condition, Selection
from app.services.datasets.attributes import SEVERAL
from app.services.datasets.vocabulary import Vocabulary


def selected(vocabulary: Vocabulary, selection: Selection, noun: str) -> Mask:
    passing = np.ones(len(vocabulary), bool)
    for _, passes in tests_of(vocabulary, selection, noun):
        passing &= passes
    return passing


def tests_of(vocabulary: Vocabulary, selection: Selection, noun: str) -> Iterator[tuple[str, Mask]]:
    """Each part of a selection: its description, and a mask of those who pass it."""
    if selection.only is not None:
        yield f"only the listed {noun}", _is_listed(vocabulary, selection.only)
    if selection.exclude:
        yield f"none of the excluded {noun}", ~_is_listed(vocabulary, selection.exclude)
    for condition in selection.where:
        yield f"only {noun} that meet the condition on {condition.attribute!r}", _meets(vocabulary, condition, noun)


def _meets(vocabulary: Vocabulary, condition: Condition, noun: str) -> Mask:
    require_attribute(vocabulary, condition.attribute, noun)
    passes = np.ones(len(vocabulary), bool)
    for listed, wanted in ((condition.one_of, True), (condition.none_of, False)):
        if listed is not None:
            folded = list(folded_values(listed))
            having = vocabulary.values_of(condition.attribute).filter(pl.col("value").str.to_lowercase().is_in(folded))
            passes &= np.isin(np.arange(len(vocabulary)), having["index"]) == wanted
    for bound, compare in ((condition.at_least, pl.Series.ge), (condition.at_most, pl.Series.le)):
        if bound is not None:
            read = _dates if isinstance(bound, date) else numbers_in
            passes &= compare(read(vocabulary, condition.attribute, noun), bound).fill_null(False).to_numpy()
    return passes


def folded_values(listed: list[str]) -> dict[str, str]:
    """Each listed value by its lower-case form. `Wine|Gifts` lists two, as it does in an attribute."""
    return {part.strip().lower(): part for value in listed for part in value.split(SEVERAL)}


def numbers_in(vocabulary: Vocabulary, attribute: str, noun: str) -> pl.Series:
    text = require_attribute(vocabulary, attribute, noun)
    return _all_read(text, parse_numbers(text), f"The attribute {attribute!r} of {noun} must hold numbers")


def _dates(vocabulary: Vocabulary, attribute: str, noun: str) -> pl.Series:
    text = require_attribute(vocabulary, attribute, noun)
    dates = text.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    return _all_read(text, dates, f"The attribute {attribute!r} of {noun} must hold dates such as 2026-03-14")


def _all_read(text: pl.Series, values: pl.Series, demand: str) -> pl.Series:
    unread = text.filter(values.is_null() & ~text.is_in(["", "?"]))
    if len(unread):
        raise BadInput(f"{demand}, but {len(unread):,} of its values do not, such as {unread[0]!r}.")
    return values


def require_attribute(vocabulary: Vocabulary, attribute: str, noun: str) -> pl.Series:
    if attribute not in vocabulary.attributes:
        known = f"They have {some(list(vocabulary.attributes))}" if vocabulary.attributes else "Upload a table of them"
        raise BadInput(f"A rule uses {attribute!r}, but the {noun} have no such attribute. {known}.")
    return vocabulary.attributes[attribute]


def _is_listed(vocabulary: Vocabulary, ids: list[str]) -> Mask:
    return np.isin(np.arange(len(vocabulary)), vocabulary.find(ids))


def some(names: Iterable[str], most: int = 20) -> str:
    return ", ".join(map(repr, islice(names, most)))
