from datetime import datetime

import polars as pl
import pytest

from app.errors import BadInput
from app.formats.read import text
from app.formats.read.options import Ambiguous
from app.formats.read.values import parse_numbers, parse_timestamps
from tests.formats.reading import read


def column(name, *cells):
    return f"user;item;{name}\n" + "".join(f"1;a;{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    "spelling",
    [
        "2024-01-31 14:30",
        "2024-01-31T15:30:00+01:00",
        "2024-01-31 09:30:00 -0500",
        "2024-01-31 14:30:00.000 UTC",
        "2024/1/31 14:30",
        "31.01.2024 14.30",
        "1/31/2024 2:30 PM",
        "31-Jan-24 14:30",
        "January 31st, 2024 at 2:30pm",
        "Wed, 31 Jan 2024 14:30:00 GMT",
        "20240131143000",
        "1706711400",
        "1706711400000",
        "45322.604166667",
    ],
)
def test_time_spellings(spelling):
    assert read(column("date", spelling)).times == [datetime(2024, 1, 31, 14, 30)]


@pytest.mark.parametrize("bad", ["2024-02-30", "31/02/2024", "2024-01-31 25:00", "2024-01-31 10:00 EST", "soon", "inf"])
def test_bad_times_stop_the_import(bad):
    with pytest.raises(BadInput, match=r"line 3: .* is not a time"):
        read(column("date", "2024-01-01", bad))


def test_a_later_batch_settles_an_earlier_one(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5_000)
    assert read(column("date", *["01/02/2024"] * 2_000, "01/13/2024")).times[0] == datetime(2024, 1, 2)
    assert read(column("qty", *["1.250"] * 3_000, "2,5")).rows[0][2] == 1250


@pytest.mark.parametrize("dates", [("13/01/2024", "01/13/2024"), ("24/01/15", "24/01/16")])
def test_dates_that_nothing_settles(dates):
    with pytest.raises(Ambiguous, match="date_order"):
        read(column("date", *dates))


def test_two_digit_years():
    assert read(column("date", "15/01/24", "16/01/24")).times[0] == datetime(2024, 1, 15)
    assert read(column("date", "24/01/15"), date_order="year-first").times == [datetime(2024, 1, 15)]


def test_number_spellings():
    found = read(column("qty", "2,5", "1.200", "1\xa0200", "−3", "(3)", "3-", "３", ""))
    assert [row[2] for row in found.rows] == [2.5, 1200, 1200, -3, -3, -3, 3, 1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,b,NaN", "'NaN' is not a usable number"),
        ("2,b,inf", "'inf' is not a usable number"),
        ("2,b,1e300", "not a usable number"),
        ("2,b,6", "outside the dataset's scale of 1 to 5"),
        ("2,b,3,5", "more cells"),
        ("2,3", "fewer cells"),
        ('"2,b,3', "a quote that is not closed"),
        ("1.23457E+11,b,3", "rounded"),
        ("x" * 256 + ",b,3", "more than 255"),
    ],
    ids=range(9),
)
def test_unreadable_rows_stop_the_import_or_are_counted(row, message):
    content = f"user,item,rating\n1,a,4\n{row}\n3,c,5\n"
    with pytest.raises(BadInput, match=f"line 3: .*{message}"):
        read(content, scale=(1, 5))
    found = read(content, scale=(1, 5), skip_unreadable=True)
    assert found.rows == [("1", "a", 4), ("3", "c", 5)]
    assert list(found.examples.values()) == [[3]]


def test_a_last_line_cut_short_is_no_footer():
    with pytest.raises(BadInput, match="line 3: fewer cells"):
        read("user,item,rating\n1,a,4\n2")


def test_na_is_a_missing_id_only_among_numbers():
    assert read("user,item\n17,a\nNA,a\n").skipped == {"no customer": 1}
    assert read("user,item\nJO,a\nNA,a\n").rows[1][0] == "NA"


def test_attribute_numbers_stay_usable_and_prices_stay_as_written():
    found = read("item;price;sold;weight\n1;2,50 €;1.200;0,5\n2;1.299,00 €;7;1,250\n", table="items")
    assert found.extras[0]["price"] == "2,50 €"
    numbers = {name: parse_numbers(values).to_list() for name, values in pl.DataFrame(found.extras).to_dict().items()}
    assert numbers == {"price": [2.5, 1299], "sold": [1200, 7], "weight": [0.5, 1.25]}


def test_parse_numbers():
    cells = pl.Series(["$1,200.50", "-£3", "EUR 4", "low", "inf", None])
    assert parse_numbers(cells).to_list() == [1200.5, -3, 4, None, None, None]


def test_posted_times():
    moment = datetime(2024, 1, 31, 14, 30)
    posted = ["2024-01-31T15:30:00+01:00", 1706711400, 1706711400000.0, None]
    assert parse_timestamps(posted).to_list() == [moment, moment, moment, None]
    assert parse_timestamps([]).dtype == parse_timestamps([None]).dtype == pl.Datetime("ms")
    with pytest.raises(BadInput, match="entry 2"):
        parse_timestamps([0, "01/02/2024"])
