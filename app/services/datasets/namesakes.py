"""A line with no item id goes by its title. It is read as a line of the product that has that title.

Stored lines keep their own item, so the files may come in any order, and may come again.
"""

import threading

import polars as pl
from cachetools import LRUCache, cached
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.services.datasets.attributes import read_attributes
from app.services.datasets.ids import read_ids
from app.services.datasets.listing import read_listing
from app.services.datasets.views import TableView
from app.storage.bulk import LAST_KEY
from app.storage.tables import ItemRow


def products_by_namesake(session: Session, view: TableView) -> dict[int, int]:
    """For the key of each item whose id is one product's title: that product's key."""
    items = view.of("items")
    if view.dataset.kind != "purchases" or not (changed_at := items.changed_at(session)):
        return {}
    return _found(session, items, (view.dataset.salt, changed_at, session.scalar(select(func.max(ItemRow.key)))))


@cached(LRUCache(16), key=lambda session, view, stamp: stamp, lock=threading.Lock())
def _found(session: Session, view: TableView, stamp: object) -> dict[int, int]:
    keys, values = read_attributes(session, view, (0, LAST_KEY), ["title"])
    products = pl.DataFrame({"product": keys, "name": values["title"]}).with_columns(_folded("name"))
    products = products.filter(~pl.col("product").is_in(read_listing(session, view).dropped))
    others = read_ids(session, ItemRow, view.dataset).join(products, left_on="key", right_on="product", how="anti")
    # An id such as 1984 is no title.
    named = others.filter(pl.col("id").str.contains(r"\p{L}")).select("key", name=_folded("id"))
    return dict(named.join(products.unique("name", keep="none"), on="name").select("key", "product").iter_rows())


def _folded(name: str) -> pl.Expr:
    return pl.col(name).str.to_lowercase().str.replace_all(r"\s+", " ")
