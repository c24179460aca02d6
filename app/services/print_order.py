"""One reading of an edition, from which all of its files are made, so that they agree."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from app.errors import NotFound
from app.formats.write.leaflets import PrintSettings
from app.services.editions import flyers_of
from app.services.flyers import open_edition
from app.services.pictures import Picture, match_pictures
from app.storage.backend import Backend
from app.storage.database import Record


@dataclass
class PrintOrder:
    backend: Backend
    campaign: Record
    edition: Record
    sheets: list[Record]  # each group's flyer
    copies: Counter[str]  # by version
    only_version: str | None
    all_attributes: bool  # or only those that the campaign lists

    @cached_property
    def versions(self) -> dict[str, list[Record]]:
        versions: dict[str, list[Record]] = {}
        for sheet in self.sheets:
            versions.setdefault(sheet.version, []).append(sheet)
        return versions

    @cached_property
    def settings(self) -> PrintSettings:
        """The campaign's, not the edition's copy, so that a change needs no rebuild."""
        return PrintSettings(**self.campaign.settings.get("print", {}))

    @cached_property
    def pictures(self) -> dict[str, Picture]:
        """By item."""
        images = {entry["item"]: entry["attributes"].get("image") for sheet in self.sheets for entry in sheet.entries}
        return match_pictures(self.backend, self.campaign.settings["dataset"], images)


def open_order(
    backend: Backend, name: str, number: int | None, version: str | None = None, *, all_attributes: bool = True
) -> PrintOrder:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        sheets = [sheet for sheet in connection.execute(flyers_of(edition)) if version in (None, sheet.version)]
    if not sheets:
        raise NotFound(f"Edition {edition.number} has no version {version!r}. Its print-quantities.csv lists them.")
    copies: Counter[str] = Counter()
    for sheet in sheets:
        copies[sheet.version] += sheet.print_run
    return PrintOrder(backend, campaign, edition, sheets, copies, version, all_attributes)
