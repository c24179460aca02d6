"""An edition's items with today's titles, prices and offers."""

import threading
from dataclasses import dataclass, replace
from datetime import date, datetime

import polars as pl
from cachetools import LRUCache, cached
from pydantic import BaseModel
from sqlalchemy.orm import Session

from app.engine.plan import UNKNOWN
from app.formats.money import PriceList, parse_price
from app.formats.read.products import HIDDEN
from app.formats.write.flyers import PrintSettings
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.mailing import priced_days
from app.services.datasets.offers import read_offers, with_offers, with_sales
from app.services.datasets.prices import PRICES, price_list, settled
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import Vocabulary, load_vocabulary, with_settled_prices
from app.storage.backend import Backend
from app.storage.tables import EditionRow, StoredItem


@dataclass(frozen=True)
class Catalogue:
    items: Vocabulary
    prices: PriceList

    def of(self, stored: list[StoredItem], layout: PrintSettings) -> list[StoredItem]:
        """Only a title, and a price that was read off receipts, outlast the table of items."""
        indices = pl.Series(self.items.indices(each["item"] for each in stored)).replace(UNKNOWN, None)
        columns = {name: values.gather(indices) for name, values in self.items.attributes.items()}
        given = columns.get("price", indices.clear(len(stored))).is_not_null()
        today = {name: (settled(values) if name in PRICES else values).to_list() for name, values in columns.items()}
        found = []
        for at, item in enumerate(stored):
            now = {name: values[at] for name, values in today.items() if values[at] is not None}
            outlast = ["title", *(["price"] if "price" in item["inferred"] and not given[at] else [])]
            kept = {
                name: item["attributes"][name] for name in outlast if name in item["attributes"] and name not in now
            }
            inferred = [name for name in item["inferred"] if name in kept]
            found.append(_priced({**item, "attributes": now | kept, "inferred": inferred}, self.prices, layout))
        return found


def catalogue_of(backend: Backend, session: Session, edition: EditionRow) -> Catalogue:
    dataset, summary = edition.campaign.dataset, _Dates(**edition.summary)
    view = TableView.current(dataset, "items")
    built = date.fromtimestamp(edition.created_at)
    days = priced_days(summary.starts, summary.ends, summary.data_until, built)
    sale_days = summary.starts or built, summary.ends or built
    changes = view.changed_at(session), view.of("offers").changed_at(session)
    stamp = dataset.salt, changes, days if changes[1] else None, sale_days, dataset.currency, dataset.locale
    return _catalogue(backend, view, days, sale_days, stamp)


class _Dates(BaseModel):
    starts: date | None = None
    ends: date | None = None
    data_until: datetime | None


@cached(LRUCache(4), key=lambda backend, view, days, sale_days, stamp: (backend, stamp), lock=threading.Lock())
def _catalogue(
    backend: Backend, view: TableView, days: tuple[date, date], sale_days: tuple[date, date], stamp: object
) -> Catalogue:
    with backend.db.read() as session:
        offers, _ = read_offers(session, view, *days)
    items = with_offers(with_sales(load_vocabulary(backend, view, offers["key"]), *sale_days), offers, settle=False)
    prices = [items.attributes[name] for name in PRICES if name in items.attributes]
    return Catalogue(items, price_list(view.dataset, settled(pl.concat([pl.Series(dtype=pl.String), *prices]))))


def with_present_attributes(backend: Backend, edition: EditionRow, items: Vocabulary) -> Vocabulary:
    """All an edition's items, for today's rules. What was worked out from receipts stays the edition's."""
    with backend.db.read() as session:
        today = catalogue_of(backend, session, edition).items
    rows = pl.Series(today.indices_of_keys(items.table["key"])).replace(UNKNOWN, None)
    attributes = {name: values.gather(rows) for name, values in today.attributes.items()}
    for name in items.attributes.keys() & {"title", "price", HIDDEN}:
        attributes[name] = attributes.get(name, items.attributes[name]).fill_null(items.attributes[name])
    return with_settled_prices(replace(items, attributes=attributes))


def present_items(
    backend: Backend, session: Session, edition: EditionRow, stored: list[StoredItem]
) -> list[StoredItem]:
    """With their `printed` prices. A locked edition's are as they were when it was locked."""
    if not edition.locked:
        return catalogue_of(backend, session, edition).of(stored, settings_of(edition.campaign).print)
    layout = settings_of(edition).print
    return [each if "printed" in each else _priced(each, PriceList(has_fractions=False), layout) for each in stored]


def _priced(item: StoredItem, prices: PriceList, layout: PrintSettings) -> StoredItem:
    attributes = dict(item["attributes"])
    if "price" in attributes and (price := parse_price(attributes["price"], prices.decimal)):
        was = parse_price(attributes.get("was_price", ""), prices.decimal)
        prices = replace(prices, has_fractions=prices.has_fractions or price.value.as_tuple().exponent != 0)
        if not prices.rounded(price):  # zero is how shops mark a price that is not set
            del attributes["price"]
        elif was and prices.rounded(was) <= prices.rounded(price):
            del attributes["was_price"]
    elif (text := attributes.get("price", "")).startswith(("-", "−")) and parse_price(text[1:]):
        del attributes["price"]
    if "price" not in attributes:
        attributes.pop("was_price", None)
    written = {name: attributes[name] for name in PRICES if name in attributes}
    return {
        **item,
        "attributes": attributes | {name: prices.plain(text) for name, text in written.items()},
        "inferred": [name for name in item["inferred"] if name in attributes],
        "printed": {
            name: prices.shown(text, layout.price_prefix, layout.price_suffix) for name, text in written.items()
        },
    }
