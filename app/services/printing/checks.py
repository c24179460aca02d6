"""The check before print, and the confirmation of prices that were read off receipts."""

import hashlib
import re
from collections.abc import Iterator
from datetime import date

from pydantic import BaseModel, Field

from app.formats.money import PriceList, parse_price
from app.formats.read.products import HIDDEN
from app.formats.read.values import YES
from app.services.common.fields import Id, Strict
from app.services.datasets.offers import ON_OFFER, with_sales
from app.services.datasets.prices import PRICES
from app.services.datasets.sample import sample_of
from app.services.editions.editions import find_edition, require_unlocked, summary_of
from app.services.editions.flyers import title_of
from app.services.printing.handovers import Part, last_handed_items, outdated_parts
from app.services.printing.mailing_list import wrongly_listed
from app.services.printing.order import PrintOrder, open_order
from app.services.printing.proof import Proof, proof_of
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.tables import StoredItem

BARE_NUMBER = re.compile(r"[\d\s.,'’]+")


class InferredPrice(BaseModel):
    item: str = Field(examples=["85123A"])
    title: str = Field(examples=["Hanging lantern"])
    price: str = Field(examples=["2.95"])
    printed: str = Field(examples=["£2.95"])
    confirmed: bool


class WordedPrice(BaseModel):
    item: str = Field(examples=["85123A"])
    printed: str = Field(examples=["2 for £3"])


class DearOffer(BaseModel):
    item: str = Field(examples=["85123A"])
    printed: str = Field(examples=["£102.00"])
    usual: str = Field(examples=["£12.75"])


class Difference(BaseModel):
    item: str = Field(examples=["85123A"])
    attribute: str = Field(examples=["price"])
    printed: str | None = Field(examples=["£2.95"])
    today: str | None = Field(examples=["£3.25"])


class PrintCheck(Proof):
    """What to look over before an edition goes to print."""

    edition: int
    copies: dict[str, int] = Field(description="By version, with those for seeds.", examples=[{"V01": 1240}])
    seeds: int = Field(description="The seed addresses. Each gets every version.")
    prices_confirmed: bool
    inferred_prices: list[InferredPrice] = Field(description="Read off receipts, and left blank until confirmed.")
    without_price: list[str]
    worded_prices: list[WordedPrice] = Field(description="Those that are no sum of money. They print as written.")
    dear_offers: list[DearOffer] = Field(description="Offers above the item's usual price.")
    without_currency: bool = Field(description="Whether some price prints as a bare number.")
    changed: list[Difference] = Field(
        description="Titles and prices that are different today than at the lock, or else at the last handover."
    )
    outdated: list[Part] = Field(
        description="What has changed since the printer's files were downloaded. `prices` covers titles too."
    )
    wrongly_listed: int = Field(description="Customers on the downloaded mailing list who must no longer be mailed.")
    hidden: list[str] = Field(
        description="Items on these flyers that are now hidden, out of stock or no longer listed."
    )
    sold_out: list[str] = Field(description="Items on these flyers that were swapped out of another edition since.")
    without_title: list[str] = Field(description="They show their ids.")
    without_picture: list[str]
    has_logo: bool
    left_off: int = Field(description="Members who have since refused marketing, been barred, or lost their address.")
    address_columns: list[str] = Field(description="Those that say where a customer lives. Empty if none is known.")
    without_address: int = Field(description="Customers with no street. They are in neither list nor quantities.")
    duplicate_pieces: int = Field(description="Pieces to an address that already gets one. See `rules.household`.")
    list_columns: list[str] = Field(description="The customers' columns that the mailing list carries.")
    withheld_columns: list[str] = Field(
        description="Those that stay in the shop, unless `customer_attributes` names them."
    )


class Pieces(BaseModel):
    """The part of the check that grows with the customers."""

    copies: dict[str, int]
    left_off: int
    address_columns: list[str]
    without_address: int
    duplicate_pieces: int
    usual_prices: dict[str, str]


def count_pieces(backend: Backend, name: str, number: int | None) -> Pieces:
    return _pieces(open_order(backend, name, number))


def _pieces(order: PrintOrder) -> Pieces:
    def count() -> bytes:
        pieces = Pieces(
            copies=order.copies,
            left_off=len(order.left_off),
            address_columns=order.addressing.columns,
            without_address=len(order.addressing.lacking),
            duplicate_pieces=_duplicate_pieces(order),
            usual_prices=_usual_prices(order),
        )
        return pieces.model_dump_json().encode()

    campaign, settings = order.edition.campaign, order.settings
    inputs = campaign.dataset.revision, campaign.settings["rules"], settings.customer_attributes, settings.print.seeds
    key = b"pieces:" + hashlib.sha256(repr(inputs).encode()).digest()
    return Pieces.model_validate_json(cached_one(order.backend.cache, order.edition.cache_space, key, count))


def check_print(backend: Backend, name: str, number: int | None) -> PrintCheck:
    return check_order(open_order(backend, name, number))


def check_order(order: PrintOrder, pieces: Pieces | None = None) -> PrintCheck:
    items, pieces = dict(sorted(order.items.items())), pieces or _pieces(order)
    with order.backend.db.read() as session:
        earlier = items if order.edition.locked else last_handed_items(session, order.edition)
        outdated, listed = outdated_parts(session, order), wrongly_listed(session, order, sum(pieces.copies.values()))
    today = order.catalogue.of(list(items.values()), order.settings.print)
    return PrintCheck(
        edition=order.edition.number,
        seeds=len(order.settings.print.seeds),
        prices_confirmed=_are_confirmed(order),
        inferred_prices=_inferred_prices(order),
        without_price=[id for id, each in items.items() if "price" not in each["attributes"]],
        worded_prices=[
            WordedPrice(item=id, printed=each["printed"]["price"])
            for id, each in items.items()
            if "price" in each["attributes"] and not parse_price(each["attributes"]["price"])
        ],
        dear_offers=list(_dear_offers(order, pieces.usual_prices)),
        outdated=outdated,
        wrongly_listed=listed,
        without_currency=any(BARE_NUMBER.fullmatch(each["printed"].get("price", "")) for each in items.values()),
        changed=[each for now in today if now["item"] in earlier for each in _differences(earlier[now["item"]], now)],
        hidden=[each["item"] for each in today if each["attributes"].get(HIDDEN, "").lower() in YES],
        sold_out=[id for id in items if id in order.edition.campaign.sold_out],
        without_title=[id for id, each in items.items() if "title" not in each["attributes"]],
        without_picture=[id for id in items if id not in order.pictures],
        has_logo=order.logo is not None,
        list_columns=[name for name, carried in order.customer_columns.items() if carried],
        withheld_columns=[name for name, carried in order.customer_columns.items() if not carried],
        **pieces.model_dump(exclude={"usual_prices"}),
        **dict(proof_of(order)),
    )


def _inferred_prices(order: PrintOrder) -> list[InferredPrice]:
    return [
        InferredPrice(
            item=id,
            title=title_of(each),
            price=each["attributes"]["price"],
            printed=each["printed"]["price"],
            confirmed=order.prints_price(each),
        )
        for id, each in sorted(order.items.items())
        if "price" in each["inferred"]
    ]


def _usual_prices(order: PrintOrder) -> dict[str, str]:
    """Of the items on offer. The sample has them from the table of items, or else from the receipts."""
    if not (offered := sorted(id for id, each in order.items.items() if each["attributes"].get(ON_OFFER) == "yes")):
        return {}
    summary, built = summary_of(order.edition), date.fromtimestamp(order.edition.created_at)
    items = sample_of(order.backend, order.edition.campaign.dataset.name).snapshot.items
    shelf = with_sales(items, summary.starts or built, summary.ends or built)
    prices = dict(zip(shelf.ids, shelf.attributes.get("price", ()), strict=False))
    return {id: prices[id] for id in offered if prices.get(id)}


def _dear_offers(order: PrintOrder, usual_prices: dict[str, str]) -> Iterator[DearOffer]:
    prices, layout = order.catalogue.prices, order.settings.print
    for id, each in sorted(order.items.items()):
        offer = parse_price(each["attributes"].get("price", ""))
        usual = parse_price(usual_prices.get(id, ""), prices.decimal)
        if offer and usual and 0 < prices.rounded(usual) < offer.value:
            shown = prices.shown(usual_prices[id], layout.price_prefix, layout.price_suffix)
            yield DearOffer(item=id, printed=each["printed"]["price"], usual=shown)


def _are_confirmed(order: PrintOrder) -> bool:
    inferred = (each for each in order.items.values() if "price" in each["inferred"])
    return order.edition.confirmed_prices is not None and all(map(order.prints_price, inferred))


def _duplicate_pieces(order: PrintOrder) -> int:
    if order.addressing.shared.is_empty():
        return 0
    mailed = order.addressees.join(order.left_off, on="key", how="anti")
    addresses = order.addressing.shared.join(mailed, on="key")["address"]
    return len(addresses) - addresses.n_unique()


def _differences(printed: StoredItem, today: StoredItem) -> Iterator[Difference]:
    for name in ("title", *PRICES):
        if printed["attributes"].get(name) != today["attributes"].get(name):
            then, now = ((each["attributes"] | each["printed"]).get(name) for each in (printed, today))
            yield Difference(item=printed["item"], attribute=name, printed=then, today=now)


class Confirmation(Strict):
    prices: dict[Id, str] | None = Field(
        None,
        description="By item, the `price` or `printed` that you were shown. Without them, all that there are now.",
        examples=[None],
    )


def _is_same(shown: str, inferred: InferredPrice, prices: PriceList) -> bool:
    """A no-break space may have been retyped as a plain one."""
    is_as_printed = shown.split() == inferred.printed.split()
    return is_as_printed or parse_price(inferred.price) in (parse_price(shown), parse_price(prices.plain(shown)))


def confirm_prices(backend: Backend, name: str, number: int | None, confirmation: Confirmation | None) -> PrintCheck:
    """None withdraws the confirmation."""
    order = open_order(backend, name, number)
    prices = None
    if confirmation:
        inferred, shown = _inferred_prices(order), confirmation.prices
        prices = {
            each.item: each.price
            for each in inferred
            if shown is None or _is_same(shown.get(each.item, ""), each, order.catalogue.prices)
        }
    with backend.db.write() as session:
        edition = find_edition(session, name, order.edition.number, lock=True)
        if (confirmation is not None) != _are_confirmed(order):
            require_unlocked(edition, "change which prices are printed")
        if not edition.locked:
            edition.confirmed_prices = prices
    return check_print(backend, name, edition.number)
