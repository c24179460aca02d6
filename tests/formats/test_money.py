from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.formats.money import PriceList, parse_price


@pytest.mark.parametrize(
    ("prices", "text", "around", "shown"),
    [
        (PriceList("GBP"), "2.1", (), "£2.10"),
        (PriceList("GBP"), "2", (), "£2.00"),
        (PriceList("GBP"), "2.675", (), "£2.68"),
        (PriceList("GBP"), "£12.99", ("£", ""), "£12.99"),
        (PriceList("GBP"), "12.99", ("only ", " each"), "only £12.99 each"),
        (PriceList("GBP"), "2 for £3", ("£", ""), "2 for £3"),
        (PriceList("GBP"), "€5", ("£", ""), "€5"),
        (PriceList("CHF", "de_CH"), "2.5", ("Fr. ", ""), "Fr. 2.50"),
        (PriceList("GBP"), "2", ("NOW ", ""), "NOW £2.00"),
        (PriceList("CAD"), "$1,299", (), "$1,299.00"),
        (PriceList("JPY", "ja_JP"), "1200.4", (), "￥1,200"),
        (PriceList("KWD", "en"), "1.25", (), "KWD1.250"),
        (PriceList("EUR", "de_DE"), "1234.5", (), "1.234,50\xa0€"),
        (PriceList("EUR", decimal=","), "2,5", (), "2,50\xa0€"),
        (PriceList("EUR", decimal=","), "1.250", ("", " €"), "1.250,00 €"),
        (PriceList(), "49.188", (), "49.19"),
        (PriceList(), "12", (), "12.00"),
        (PriceList(), "£12.99", ("£", ""), "£12.99"),
        (PriceList(), "12 kr", ("", " kr"), "12 kr"),
        (PriceList(has_fractions=False), "1200", ("$", ""), "$1,200"),
        (PriceList(), "32.99-34.00", (), "32.99-34.00"),
        (PriceList(), "500 OFF", (), "500 OFF"),
    ],
)
def test_a_price_as_it_is_printed(prices, text, around, shown):
    assert prices.shown(text, *around) == shown


@given(st.integers(1, 10**9), st.sampled_from(["en_GB", "de_DE", "fr_FR", "de_CH", "en_IN", "sv_SE"]))
def test_what_is_shown_reads_as_the_same_sum(cents, locale):
    value = Decimal(cents) / 100
    assert parse_price(PriceList("EUR", locale).shown(str(value))).value == value
