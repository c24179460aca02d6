"""The files that show an edition's flyers: the PDF, the data-merge file, and the tables of items and quantities."""

from collections.abc import Iterator

import polars as pl

from app.formats.write.data_merge import data_merge
from app.formats.write.flyers import Flyers, PrintedItem
from app.formats.write.tables import beside, csv_chunks
from app.services.datasets.attributes import SEVERAL
from app.services.datasets.pictures import SIDES, picture_content
from app.services.editions.flyers import title_of, with_attributes
from app.services.printing.order import PrintOrder
from app.storage.tables import StoredItem


def flyers_pdf(order: PrintOrder) -> Iterator[bytes]:
    from app.formats.write.pdf import pdf_chunks  # typst takes a while to import

    layout = order.settings.print
    pictures = picture_files(order, layout.picture_pixels(len(order.flyers[0].items)))
    return pdf_chunks(_versions(order), layout, pictures, order.backend.settings.font_dir)


def data_merge_txt(order: PrintOrder) -> Iterator[bytes]:
    return data_merge(_versions(order))


def picture_files(order: PrintOrder, pixels: int = SIDES[-1]) -> dict[str, Iterator[bytes]]:
    """The pictures by file name. Each is read only when its chunks are."""
    used = [order.pictures[item] for item in order.items if item in order.pictures]
    return {each.print_name: picture_content(order.backend, each, pixels) for each in used}


def _versions(order: PrintOrder) -> Flyers:
    """Groups that share a version may rank its items differently. The first group's order is printed."""
    return {code: [_printed(order, each) for each in flyers[0].items] for code, flyers in order.versions.items()}


def _printed(order: PrintOrder, item: StoredItem) -> PrintedItem:
    prices, picture = item["printed"] if order.prints_price(item) else {}, order.pictures.get(item["item"])
    attributes = item["attributes"] | prices
    return PrintedItem(
        item=item["item"],
        title=title_of(item),
        price=prices.get("price", ""),
        picture=picture.print_name if picture else "",
        attributes={name: attributes[name] for name in order.settings.item_attributes if name in attributes},
    )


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
