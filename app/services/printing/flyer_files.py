"""The files that show an edition's flyers: the PDF, the data-merge file, and the tables of items and quantities."""

from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from app.formats.write.data_merge import data_merge
from app.formats.write.tables import beside, csv_chunks
from app.services.campaigns.printable import typesetter_for
from app.services.datasets.attributes import SEVERAL
from app.services.datasets.pictures import SIDES, picture_content
from app.services.editions.flyers import with_attributes
from app.services.printing.artwork import artwork_of
from app.services.printing.order import PrintOrder
from app.storage.tables import StoredItem


def flyers_pdf(order: PrintOrder) -> Iterator[bytes]:
    built = datetime.fromtimestamp(order.edition.created_at, UTC)
    return typesetter_for(order.backend, order.settings.print).pdf(artwork_of(order), order.jpeg, built)


def data_merge_txt(order: PrintOrder) -> Iterator[bytes]:
    return data_merge(artwork_of(order))


def picture_files(order: PrintOrder) -> dict[str, Iterator[bytes]]:
    """The pictures that the data-merge file names. Each is read only when its chunks are."""
    return {name: picture_content(order.backend, each, SIDES[-1]) for name, each in order.picture_files.items()}


def _as_seen(order: PrintOrder, item: StoredItem) -> StoredItem:
    """The item with the attributes that the order's audience may see."""
    listed = order.settings.item_attributes
    if order.audience in ("printer", "proof"):
        priced = order.audience == "proof" or order.prints_price(item)
        listed = [name for name in ("title", "price", *listed) if name != "price" or priced]
    return item if order.audience == "shop" else with_attributes([item], listed)[0]


def flyers_csv(order: PrintOrder) -> Iterator[bytes]:
    lines = [(flyer, rank, _as_seen(order, item)) for flyer in order.flyers for rank, item in enumerate(flyer.items, 1)]
    rows = [(flyer.group, rank, item["item"], item["score"]) for flyer, rank, item in lines]
    names = dict.fromkeys(name for *_, item in lines for name in item["attributes"])
    attributes = {
        name: pl.Series([item["attributes"].get(name) for *_, item in lines], dtype=pl.String) for name in names
    }
    fixed = pl.DataFrame(rows, ["group", "rank", "item", "score"], orient="row")
    table = beside(fixed, attributes, reserved=("version", "inferred"))
    inferred = pl.Series("inferred", [SEVERAL.join(item["inferred"]) or None for *_, item in lines], pl.String)
    versions = pl.Series("version", [flyer.version for flyer, *_ in lines])
    return csv_chunks(table.hstack([versions, inferred] if inferred.count() else [versions]))


def quantities_csv(order: PrintOrder) -> Iterator[bytes]:
    rows = [
        (version, order.copies[version], SEVERAL.join(str(flyer.group) for flyer in flyers))
        for version, flyers in order.versions.items()
    ]
    return csv_chunks(pl.DataFrame(rows, ["version", "quantity", "groups"], orient="row"))
