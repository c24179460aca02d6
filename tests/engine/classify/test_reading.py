import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.classify.encoding import MOST_INDICATORS, encode, fit_columns
from app.engine.classify.examples import make_examples
from app.errors import BadInput


def target_of(texts):
    return make_examples(pl.DataFrame({"a": ["x"] * len(texts)}), pl.Series("t", texts, pl.String)).target


def test_numeric_classes_read_plainly_and_rise():
    target = target_of(["10", "4.0", " 4", "3.50", "?", None, ""] * 6)
    assert target.classes == ("3.5", "4", "10")
    assert target.labels.tolist() == [2, 1, 1, 0] * 6


def test_a_continuous_target_is_cut_into_even_ranges():
    target = target_of([str(number) for number in range(200)])
    assert target.classes[:2] == ("0 to 19", "20 to 39")
    assert np.bincount(target.labels).tolist() == [20] * 10


def test_a_dominant_number_keeps_a_class_of_its_own():
    assert target_of(["0"] * 2000 + [str(number) for number in range(1, 61)]).classes == ("0", "1 to 60")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["4", "4.0"] * 20, "always '4'"),
        (["a", "b", "?"] * 9, "there are 18"),
        ([None] * 30, "there are 0"),
        ([f"name {number}" for number in range(101)], "101 different values"),
    ],
)
def test_a_target_that_cannot_be_learnt_is_refused(texts, message):
    with pytest.raises(BadInput, match=message):
        target_of(texts)


def test_multiple_missing_and_unseen_values():
    columns = fit_columns(pl.DataFrame({"genres": ["War|Drama", "Drama", "War", "?", None, ""]}))
    asked = encode(columns, pl.DataFrame({"genres": ["Drama | War", "Drama", "War", "Opera", "?", None]}))
    assert asked.sum(axis=1).tolist() == [2, 1, 1, 0, 1, 1]
    assert (asked[0] == asked[1] + asked[2]).all()
    assert (encode(columns, pl.DataFrame({"other": ["x"]})) == asked[5]).all()


def test_a_stray_word_leaves_a_column_numeric():
    columns = fit_columns(pl.DataFrame({"price": [*map(str, range(99)), "n/a"]}))
    low, middle, missing = encode(columns, pl.DataFrame({"price": ["-5", "49", "n/a"]}))[:, -1]
    assert low < middle == missing == 0


def test_free_text_stays_narrow_and_keeps_its_significant_words():
    titles = [f"film{row} part{row % 400} {'cheap' if row < 20 else ''}" for row in range(2000)]
    (column,) = fit_columns(pl.DataFrame({"title": titles}), (np.arange(2000) < 20).astype(int))
    assert "cheap" in column.indicators
    assert column.width <= MOST_INDICATORS


cells = st.lists(st.none() | st.text(max_size=4) | st.floats().map(str), min_size=1, max_size=8)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(cells, cells)
def test_any_text_encodes_to_finite_numbers(learnt, asked):
    columns = fit_columns(pl.DataFrame({"a": learnt * 2}, {"a": pl.String}))
    assert np.isfinite(encode(columns, pl.DataFrame({"a": asked}, {"a": pl.String}))).all()


def test_rows_of_an_unknown_user_or_item_are_left_out():
    examples = make_examples(pl.DataFrame(), None, np.arange(-1, 29), np.arange(28, -2, -1))
    assert examples.users.tolist() == list(range(28))
