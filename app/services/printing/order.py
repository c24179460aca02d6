"""One reading of an edition, from which all of its files are made, so that they agree."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from app.errors import NotFound
from app.services.campaigns.settings import CampaignSettings
from app.services.datasets.pictures import Picture, match_pictures
from app.services.datasets.views import TableView
from app.services.editions.editions import find_edition, flyers_of, print_settings
from app.services.printing.addresses import mailing_columns
from app.storage.backend import Backend
from app.storage.tables import EditionRow, FlyerRow, StoredItem

# Only the shop sees item attributes that are not printed. A proof is the printer's copy with unconfirmed prices too.
Audience = Literal["shop", "printer", "proof", "reader"]


@dataclass
class PrintOrder:
    backend: Backend
    edition: EditionRow
    flyers: list[FlyerRow]
    copies: Counter[str]  # by version
    only_version: str | None
    audience: Audience

    @cached_property
    def versions(self) -> dict[str, list[FlyerRow]]:
        versions: dict[str, list[FlyerRow]] = {}
        for flyer in self.flyers:
            versions.setdefault(flyer.version, []).append(flyer)
        return versions

    @cached_property
    def items(self) -> dict[str, StoredItem]:
        return {each["item"]: each for flyer in self.flyers for each in flyer.items}

    @cached_property
    def settings(self) -> CampaignSettings:
        return print_settings(self.edition)

    @cached_property
    def customers(self) -> TableView:
        """The table of names and addresses: today's, or the one that the edition was locked with."""
        dataset = self.edition.campaign.dataset
        return TableView(dataset, self.edition.locked_at or dataset.revision, "users")

    @cached_property
    def customer_columns(self) -> dict[str, bool]:
        """Each of the customers' columns, and whether the mailing list carries it."""
        with self.backend.db.read() as session:
            columns = self.customers.extra_columns(session)
        carried = mailing_columns(columns, self.settings.customer_attributes)
        return {name: name in carried for name in columns}

    @cached_property
    def pictures(self) -> dict[str, Picture]:
        """By item."""
        images = {id: each["attributes"].get("image") for id, each in self.items.items()}
        return match_pictures(self.backend, self.edition, images)


def open_order(
    backend: Backend, name: str, number: int | None, version: str | None = None, audience: Audience = "shop"
) -> PrintOrder:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        flyers = [flyer for flyer in session.scalars(flyers_of(edition)) if version in (None, flyer.version)]
    if not flyers:
        raise NotFound(f"Edition {edition.number} has no version {version!r}. Its print-quantities.csv lists them.")
    copies: Counter[str] = Counter()
    for flyer in flyers:
        copies[flyer.version] += flyer.print_run
    return PrintOrder(backend, edition, flyers, copies, version, audience)
