"""What goes on paper: the offers of each version, and the prices that someone must confirm first."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import update

from app.formats.write.data_merge import data_merge
from app.formats.write.flyers import Flyers, PrintedItem
from app.services.common.records import find_locked
from app.services.datasets.pictures import SIDES, picture_content
from app.services.editions.editions import find_edition, require_unlocked
from app.services.printing.order import PrintOrder, open_order
from app.storage.backend import Backend
from app.storage.tables import campaigns, editions


class InferredPrice(BaseModel):
    item: str = Field(examples=["85123A"])
    title: str = Field(examples=["Hanging lantern"])
    price: str = Field(examples=["2.95"])


class PrintCheck(BaseModel):
    """What to look over before an edition goes to print."""

    edition: int
    copies: dict[str, int] = Field(description="By version.", examples=[{"V01": 1240}])
    prices_confirmed: bool
    inferred_prices: list[InferredPrice] = Field(description="Read off receipts, and left blank until confirmed.")
    without_price: list[str]
    without_picture: list[str]
    list_columns: list[str] = Field(description="The customers' columns that the mailing list carries.")
    withheld_columns: list[str] = Field(
        description="Those that stay in the shop, unless `customer_attributes` names them."
    )


def check_print(backend: Backend, name: str, number: int | None) -> PrintCheck:
    order = open_order(backend, name, number)
    entries = dict(sorted({entry["item"]: entry for sheet in order.sheets for entry in sheet.entries}.items()))
    return PrintCheck(
        edition=order.edition.number,
        copies=order.copies,
        prices_confirmed=order.edition.prices_confirmed,
        inferred_prices=[
            InferredPrice(item=item, title=_title(entry), price=entry["attributes"]["price"])
            for item, entry in entries.items()
            if "price" in entry["inferred"]
        ],
        without_price=[item for item, entry in entries.items() if "price" not in entry["attributes"]],
        without_picture=[item for item in entries if item not in order.pictures],
        list_columns=[name for name, carried in order.customer_columns.items() if carried],
        withheld_columns=[name for name, carried in order.customer_columns.items() if not carried],
    )


def confirm_prices(backend: Backend, name: str, number: int | None, confirmed: bool = True) -> PrintCheck:
    with backend.db.write() as connection:
        edition = find_edition(connection, find_locked(connection, campaigns, name), number)
        if confirmed != edition.prices_confirmed:
            require_unlocked(edition, "change which prices are printed")
        connection.execute(update(editions).where(editions.c.id == edition.id).values(prices_confirmed=confirmed))
    return check_print(backend, name, edition.number)


def flyers_pdf(order: PrintOrder) -> Iterator[bytes]:
    from app.formats.write.pdf import pdf_chunks  # typst takes a while to import

    pixels = order.settings.print.picture_pixels(len(order.sheets[0].entries))
    return pdf_chunks(
        _leaflets(order), order.settings.print, picture_files(order, pixels), order.backend.settings.font_dir
    )


def data_merge_txt(order: PrintOrder) -> Iterator[bytes]:
    return data_merge(_leaflets(order))


def picture_files(order: PrintOrder, pixels: int = SIDES[-1]) -> dict[str, Iterator[bytes]]:
    """By the names that offers give them. Each is read when its turn comes."""
    return {each.print_name: picture_content(order.backend, each, pixels) for each in order.pictures.values()}


def _leaflets(order: PrintOrder) -> Flyers:
    """Groups that share a version may rank its items differently; the first group's order is printed."""
    return {code: [_offer(order, entry) for entry in sheets[0].entries] for code, sheets in order.versions.items()}


def _offer(order: PrintOrder, entry: dict[str, Any]) -> PrintedItem:
    attributes, settings, picture = entry["attributes"], order.settings.print, order.pictures.get(entry["item"])
    printable = "price" in attributes and (order.edition.prices_confirmed or "price" not in entry["inferred"])
    listed = [name for name in order.settings.item_attributes if name in attributes]
    return PrintedItem(
        item=entry["item"],
        title=_title(entry),
        price=f"{settings.price_prefix}{attributes['price']}{settings.price_suffix}" if printable else "",
        picture=picture.print_name if picture else "",
        attributes={name: attributes[name] for name in listed},
    )


def _title(entry: dict[str, Any]) -> str:
    return entry["attributes"].get("title", entry["item"])
