"""One reading of an edition, from which all of its files are made, so that they agree."""

from collections import Counter
from functools import cached_property
from itertools import islice
from typing import Literal

import polars as pl

from app.errors import NotFound
from app.formats.money import parse_price
from app.services.datasets.addresses import address_columns, mailing_columns
from app.services.datasets.customers import known_columns
from app.services.datasets.pictures import Picture, match_pictures, picture_content
from app.services.datasets.views import TableView
from app.services.editions.editions import find_edition, flyers_of, print_settings
from app.services.editions.exclusions import Addressing, addressing_of, left_off, may_be_outdated
from app.services.editions.households import read_residents
from app.services.editions.members import read_members
from app.services.editions.present import Catalogue, catalogue_of, present_items
from app.storage.backend import Backend
from app.storage.tables import EditionRow, FlyerRow, StoredItem, members

LOGO_KEY = ""  # no item has this id

# Only the shop sees item attributes that are not printed. A proof is the printer's copy with unconfirmed prices too.
Audience = Literal["shop", "printer", "proof", "reader"]


class PrintOrder:
    def __init__(
        self,
        backend: Backend,
        edition: EditionRow,
        flyers: list[FlyerRow],
        version: str | None = None,
        audience: Audience = "shop",
    ) -> None:
        """`flyers` belong to no session. They get their items as they stand today."""
        self.backend, self.edition, self.every_flyer = backend, edition, flyers
        self.only_version, self.audience = version, audience
        self.settings, self.confirmed_prices = print_settings(edition), edition.confirmed_prices or {}
        self.customers_at = edition.locked_at or edition.campaign.dataset.revision
        with backend.db.read() as session:
            items = iter(present_items(backend, session, edition, [each for flyer in flyers for each in flyer.items]))
        for flyer in flyers:
            flyer.items = list(islice(items, len(flyer.items)))

    @cached_property
    def flyers(self) -> list[FlyerRow]:
        flyers = [flyer for flyer in self.every_flyer if self.only_version in (None, flyer.version)]
        if not flyers:
            raise NotFound(
                f"Edition {self.edition.number} has no version {self.only_version!r}. "
                "Its print-quantities.csv lists them."
            )
        return flyers

    @cached_property
    def catalogue(self) -> Catalogue:
        """Today's, even if the edition is locked."""
        with self.backend.db.read() as session:
            return catalogue_of(self.backend, session, self.edition)

    @cached_property
    def addressing(self) -> Addressing:
        return addressing_of(self.backend, self.edition, self.customers, address_columns(self.customer_columns))

    @cached_property
    def addressees(self) -> pl.DataFrame:
        """The `key` and `group` of those who were to get a piece."""
        with self.backend.db.read() as session:
            mailed = members.c.addressee_key.is_(None), members.c.group.is_not(None)
            return read_members(session, self.edition, *mailed).select("key", "group")

    @cached_property
    def left_off(self) -> pl.DataFrame:
        """The addressees who have no address, or have since refused marketing or been barred from their flyer."""
        keys = self.addressing.lacking
        with self.backend.db.read() as session:
            if may_be_outdated(session, self.edition):
                residents = read_residents(self.backend, session, self.edition)
                keys = pl.concat([keys, left_off(self.backend, session, self.edition, residents)])
        if keys.is_empty():
            return pl.DataFrame(schema={"key": pl.Int32, "group": pl.Int32})
        return self.addressees.filter(pl.col("key").is_in(keys.implode()))

    @cached_property
    def copies(self) -> Counter[str]:
        """By version, with those for the seed addresses."""
        fewer, copies = Counter(self.left_off["group"]), self.seed_copies()
        for flyer in self.flyers:
            copies[flyer.version] += flyer.print_run - fewer[flyer.group]
        return copies

    @property
    def customer_copies(self) -> int:
        """In all, without those for the seed addresses."""
        return self.copies.total() - self.seed_copies().total()

    def seed_copies(self) -> Counter[str]:
        return Counter(dict.fromkeys(self.versions, len(self.settings.print.seeds)))

    @cached_property
    def versions(self) -> dict[str, list[FlyerRow]]:
        versions: dict[str, list[FlyerRow]] = {}
        for flyer in self.flyers:
            versions.setdefault(flyer.version, []).append(flyer)
        return versions

    @cached_property
    def items(self) -> dict[str, StoredItem]:
        return {each["item"]: each for flyer in self.flyers for each in flyer.items}

    def prints_price(self, item: StoredItem) -> bool:
        """One that was read off receipts is printed only if that very price was confirmed."""
        price, confirmed = item["attributes"].get("price"), self.confirmed_prices.get(item["item"])
        return price is not None and (
            "price" not in item["inferred"] or (confirmed is not None and parse_price(confirmed) == parse_price(price))
        )

    @cached_property
    def customers(self) -> TableView:
        """The table of names and addresses: today's, or the one that the edition was locked with."""
        return TableView(self.edition.campaign.dataset, self.customers_at, "users")

    @cached_property
    def customer_columns(self) -> dict[str, bool]:
        """Each of the customers' columns, and whether the mailing list carries it."""
        with self.backend.db.read() as session:
            columns = known_columns(session, self.customers)
        carried = mailing_columns(columns, self.settings.customer_attributes)
        return {name: name in carried for name in columns}

    @cached_property
    def pictures(self) -> dict[str, Picture]:
        """By item, and the logo under LOGO_KEY, so that a lock and a handover keep it too."""
        images = {each["item"]: each["attributes"].get("image") for flyer in self.every_flyer for each in flyer.items}
        return match_pictures(self.backend, self.edition, images | {LOGO_KEY: self.settings.print.logo})

    @property
    def logo(self) -> Picture | None:
        return self.pictures.get(LOGO_KEY)

    @cached_property
    def picture_files(self) -> dict[str, Picture]:
        """The pictures on the wanted versions, by their file names."""
        used = (self.pictures[key] for key in (LOGO_KEY, *self.items) if key in self.pictures)
        return {each.print_name: each for each in used}

    def jpeg(self, file_name: str, pixels: int) -> bytes:
        return b"".join(picture_content(self.backend, self.picture_files[file_name], pixels))


def open_order(
    backend: Backend, name: str, number: int | None, version: str | None = None, audience: Audience = "shop"
) -> PrintOrder:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        flyers = list(session.scalars(flyers_of(edition)))
    return PrintOrder(backend, edition, flyers, version, audience)
