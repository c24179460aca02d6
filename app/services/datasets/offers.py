"""The table of offers: prices that hold between two days."""

from dataclasses import replace
from datetime import date

import polars as pl
from sqlalchemy.orm import Session

from app.formats.read.values import parse_numbers
from app.services.datasets.attributes import SEVERAL, read_rows
from app.services.datasets.prices import settled
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import Vocabulary
from app.storage.bulk import LAST_KEY

ON_OFFER = "on_offer"  # the attribute of items that have an offer for the edition's days
_DESCRIBING = ["title", "category", "image"]  # an offer may bring an item that the table of items lacks


def offered_keys(session: Session, view: TableView) -> pl.Series:
    return read_rows(session, view.of("offers"), (0, LAST_KEY), [])["owner_key"].unique()


def read_offers(session: Session, view: TableView, starts: date, ends: date) -> tuple[pl.DataFrame, int]:
    """Each item's offer that covers all these days, and how many items have only one that covers some.

    Of several, the one from the latest file counts, and of those the shortest.
    """
    names = ["price", "was_price", "starts", "ends", *_DESCRIBING]
    rows = read_rows(session, view.of("offers"), (0, LAST_KEY), names).unnest("extra").rename({"owner_key": "key"})
    first, last = (
        pl.col("starts").str.to_date().fill_null(date(1900, 1, 1)),
        pl.col("ends").str.to_date().fill_null(date(2200, 1, 1)),
    )
    covering = rows.filter(first <= starts, last >= ends).filter(pl.col("shown_at") == pl.max("shown_at").over("key"))
    shortest = covering.filter(last - first == (last - first).min().over("key"))
    offers = shortest.group_by("key").agg(
        pl.col("price", "was_price").drop_nulls().unique().sort().str.join(SEVERAL).replace("", None),
        pl.col(_DESCRIBING).min(),
    )
    return offers, rows.filter(first <= ends, last >= starts).join(offers, on="key", how="anti")["key"].n_unique()


def with_sales(items: Vocabulary, starts: date, ends: date) -> Vocabulary:
    """A sale price in the table of items holds only if its dates cover all these days."""
    if not {"price", "was_price", "regular_price", "sale_price"} <= set(items.attributes):
        return items
    price, was, regular, sale = (
        items.attributes[name] for name in ("price", "was_price", "regular_price", "sale_price")
    )
    first, last = (items.attributes.get(name, price.clear(len(price))) for name in ("sale_starts", "sale_ends"))
    is_on = (first <= str(starts)).fill_null(True) & (last >= str(ends)).fill_null(True)
    applies = ((price == regular) | (price == sale)).fill_null(False) & sale.is_not_null()  # or a later file has set it
    prices = {
        "price": sale.zip_with(is_on, regular).zip_with(applies, price),
        "was_price": regular.set(~is_on, None).zip_with(applies, was),
    }
    return replace(items, attributes=dict(items.attributes) | prices)


def with_offers(items: Vocabulary, offers: pl.DataFrame, settle: bool = True) -> Vocabulary:
    """An offer's price is the price. With no was-price of its own, the one that it undercuts is the was-price."""
    if offers.is_empty():
        return items
    own = items.table.join(offers, on="key", how="left", maintain_order="left")
    blank, is_offered = own["price"].clear(len(own)), own["price"].is_not_null()
    price, was = (items.attributes.get(name, blank) for name in ("price", "was_price"))
    undercut = (parse_numbers(own["price"]) < parse_numbers(price)).fill_null(False)
    attributes = dict(items.attributes) | {
        "price": (settled(own["price"]) if settle else own["price"]).zip_with(is_offered, price),
        "was_price": own["was_price"].fill_null(price.zip_with(undercut, was)),
        ON_OFFER: is_offered.replace_strict({True: "yes", False: "no"}),
    }
    attributes |= {name: attributes.get(name, blank).fill_null(own[name]) for name in _DESCRIBING if own[name].count()}
    inferred = own["inferred"].str.replace(r"\|?price", "").replace("", None).zip_with(is_offered, own["inferred"])
    return replace(items, table=items.table.with_columns(inferred=inferred), attributes=attributes)
