"""One reading of an edition, from which all of its files are made, so that they agree."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from app.errors import NotFound
from app.services.campaigns.settings import CampaignSettings
from app.services.common.records import by_id
from app.services.datasets.pictures import Picture, match_pictures
from app.services.datasets.rows import View
from app.services.editions.editions import flyers_of, print_settings
from app.services.editions.flyers import open_edition
from app.services.printing.addresses import mailing_columns
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import datasets

Audience = Literal["shop", "printer", "reader"]  # only the shop sees item attributes that are not printed


@dataclass
class PrintOrder:
    backend: Backend
    campaign: Record
    edition: Record
    sheets: list[Record]  # each group's flyer
    copies: Counter[str]  # by version
    only_version: str | None
    audience: Audience

    @cached_property
    def versions(self) -> dict[str, list[Record]]:
        versions: dict[str, list[Record]] = {}
        for sheet in self.sheets:
            versions.setdefault(sheet.version, []).append(sheet)
        return versions

    @cached_property
    def settings(self) -> CampaignSettings:
        return print_settings(self.campaign, self.edition)

    @cached_property
    def customers(self) -> View:
        """The table of names and addresses: today's, or the one that the edition was locked with."""
        with self.backend.db.read() as connection:
            dataset = by_id(connection, datasets, self.campaign.dataset_id)
        return View(dataset, self.edition.locked_at if self.edition.locked else dataset.revision, "users")

    @cached_property
    def customer_columns(self) -> dict[str, bool]:
        """Whether the mailing list carries each."""
        with self.backend.db.read() as connection:
            columns = self.customers.extra_columns(connection)
        carried = mailing_columns(columns, self.settings.customer_attributes)
        return {name: name in carried for name in columns}

    @cached_property
    def pictures(self) -> dict[str, Picture]:
        """By item."""
        images = {entry["item"]: entry["attributes"].get("image") for sheet in self.sheets for entry in sheet.entries}
        return match_pictures(self.backend, self.campaign, self.edition, images)


def open_order(
    backend: Backend, name: str, number: int | None, version: str | None = None, audience: Audience = "shop"
) -> PrintOrder:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        sheets = [sheet for sheet in connection.execute(flyers_of(edition)) if version in (None, sheet.version)]
    if not sheets:
        raise NotFound(f"Edition {edition.number} has no version {version!r}. Its print-quantities.csv lists them.")
    copies: Counter[str] = Counter()
    for sheet in sheets:
        copies[sheet.version] += sheet.print_run
    return PrintOrder(backend, campaign, edition, sheets, copies, version, audience)
