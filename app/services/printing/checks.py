"""The check before print, and the confirmation of prices that were read off receipts."""

from collections.abc import Iterator

from pydantic import BaseModel, Field

from app.formats.read.products import HIDDEN
from app.formats.read.values import YES
from app.services.common.fields import Id, Strict
from app.services.datasets.prices import PRICES
from app.services.editions.editions import find_edition, require_unlocked
from app.services.editions.flyers import title_of
from app.services.editions.present import catalogue_of
from app.services.printing.order import open_order
from app.storage.backend import Backend
from app.storage.tables import StoredItem


class InferredPrice(BaseModel):
    item: str = Field(examples=["85123A"])
    title: str = Field(examples=["Hanging lantern"])
    price: str = Field(examples=["2.95"])
    printed: str = Field(examples=["£2.95"])


class Difference(BaseModel):
    item: str = Field(examples=["85123A"])
    attribute: str = Field(examples=["price"])
    printed: str | None = Field(examples=["£2.95"])
    today: str | None = Field(examples=["£3.25"])


class PrintCheck(BaseModel):
    """What to look over before an edition goes to print."""

    edition: int
    copies: dict[str, int] = Field(description="By version.", examples=[{"V01": 1240}])
    prices_confirmed: bool
    inferred_prices: list[InferredPrice] = Field(description="Read off receipts, and left blank until confirmed.")
    without_price: list[str]
    changed: list[Difference] = Field(description="Titles and prices of a locked edition that are different today.")
    hidden: list[str] = Field(description="Items on these flyers that have been hidden or archived since the build.")
    left_off: int = Field(description="Members who have since refused marketing, or been barred from their flyer.")
    without_picture: list[str]
    sold_out: list[str] = Field(description="Items on these flyers that were swapped out of another edition since.")
    list_columns: list[str] = Field(description="The customers' columns that the mailing list carries.")
    withheld_columns: list[str] = Field(
        description="Those that stay in the shop, unless `customer_attributes` names them."
    )


def check_print(backend: Backend, name: str, number: int | None) -> PrintCheck:
    order = open_order(backend, name, number)
    items = dict(sorted(order.items.items()))
    with backend.db.read() as session:
        catalogue = catalogue_of(backend, session, order.edition)
    today = catalogue.of(list(items.values()), order.settings.print)
    return PrintCheck(
        edition=order.edition.number,
        copies=order.copies,
        prices_confirmed=order.edition.confirmed_prices is not None
        and all(order.prints_price(each) for each in items.values() if "price" in each["inferred"]),
        inferred_prices=[
            InferredPrice(
                item=id, title=title_of(each), price=each["attributes"]["price"], printed=each["printed"]["price"]
            )
            for id, each in items.items()
            if "price" in each["inferred"]
        ],
        without_price=[id for id, each in items.items() if "price" not in each["attributes"]],
        changed=[each for pair in zip(items.values(), today, strict=True) for each in _differences(*pair)],
        hidden=[each["item"] for each in today if each["attributes"].get(HIDDEN, "").lower() in YES],
        left_off=order.left_off["group"].count(),
        without_picture=[id for id in items if id not in order.pictures],
        sold_out=[id for id in items if id in order.edition.campaign.sold_out],
        list_columns=[name for name, carried in order.customer_columns.items() if carried],
        withheld_columns=[name for name, carried in order.customer_columns.items() if not carried],
    )


def _differences(printed: StoredItem, today: StoredItem) -> Iterator[Difference]:
    for name in ("title", *PRICES):
        if printed["attributes"].get(name) != today["attributes"].get(name):
            then, now = ((each["attributes"] | each["printed"]).get(name) for each in (printed, today))
            yield Difference(item=printed["item"], attribute=name, printed=then, today=now)


class Confirmation(Strict):
    prices: dict[Id, str] | None = Field(
        None,
        description="The inferred prices that you were shown, by item. Without them, all that there are now.",
        examples=[None],
    )


def confirm_prices(backend: Backend, name: str, number: int | None, confirmation: Confirmation | None) -> PrintCheck:
    """None withdraws the confirmation."""
    check = check_print(backend, name, number)
    prices = None if confirmation is None else confirmation.prices
    if confirmation and prices is None:
        prices = {each.item: each.price for each in check.inferred_prices}
    with backend.db.write() as session:
        edition = find_edition(session, name, check.edition, lock=True)
        if (confirmation is not None) != check.prices_confirmed:
            require_unlocked(edition, "change which prices are printed")
        if not edition.locked:
            edition.confirmed_prices = prices
    return check_print(backend, name, edition.number)
