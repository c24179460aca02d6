"""Items that have sold out: swap one off an edition without moving anyone, and keep it off later ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import Connection, update

from app.engine.grouping.fill import swap_item
from app.engine.plan import Quota
from app.errors import BadInput, Conflict, NotFound
from app.services.campaigns.rules import SOLD_OUT
from app.services.campaigns.selection import tests_of
from app.services.campaigns.settings import Selection
from app.services.common.records import Page, Paging, by_id, find, find_locked
from app.services.datasets.ids import normal_id
from app.services.datasets.rows import View
from app.services.datasets.snapshot import with_present_attributes
from app.services.editions.editions import (
    find_edition,
    flyers_of,
    printed_items,
    require_unlocked,
    revise,
    version_codes,
)
from app.services.editions.files import EditionFiles, entries
from app.services.editions.flyers import files_of
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import campaigns, datasets, editions, flyers


class Swap(BaseModel):
    edition: int
    item: str
    replacements: dict[int, str] = Field(description="The new item, by group.", examples=[{"3": "22423"}])


@dataclass(frozen=True)
class _Refill:
    item: str
    entries: dict[int, list[dict[str, Any]]]  # of every flyer, by group
    replacements: dict[int, str]


def swap_out(backend: Backend, name: str, number: int, item: str) -> Swap:
    with backend.db.read() as connection:
        campaign = find(connection, campaigns, name)
        before = find_edition(connection, campaign, number)
        require_unlocked(before, "change its flyers")
        refill = _refill(backend, connection, campaign, before, item)
    with backend.db.write() as connection:
        campaign = find_locked(connection, campaigns, name)
        edition = find_edition(connection, campaign, number)
        require_unlocked(edition, "change its flyers")
        if edition.sold_out != before.sold_out:
            raise Conflict("Another item was swapped meanwhile. Send this one again.")
        _store(backend, connection, edition, refill)
        sold_out = list(dict.fromkeys([*campaign.sold_out, refill.item]))
        connection.execute(update(campaigns).where(campaigns.c.id == campaign.id).values(sold_out=sold_out))
    return Swap(edition=number, item=refill.item, replacements=refill.replacements)


def swap_out_sold_out(backend: Backend, connection: Connection, campaign: Record, edition: Record) -> None:
    """For a new edition, which may hold items that sold out while it was built."""
    printed = printed_items(connection, edition) if campaign.sold_out else ()
    for item in (item for item in campaign.sold_out if item in printed):
        edition = by_id(connection, editions, edition.id)
        _store(backend, connection, edition, _refill(backend, connection, campaign, edition, item))


def list_sold_out(backend: Backend, name: str, paging: Paging) -> Page[str]:
    with backend.db.read() as connection:
        items = find(connection, campaigns, name).sold_out
    return Page(items=items[paging.offset : paging.offset + paging.limit], total=len(items), **dict(paging))


def release(backend: Backend, name: str, item: str) -> None:
    """Later editions and swaps may use the item again."""
    with backend.db.write() as connection:
        campaign = find_locked(connection, campaigns, name)
        still = [each for each in campaign.sold_out if normal_id(each) != normal_id(item)]
        if still == campaign.sold_out:
            raise NotFound(f"Item {item!r} is not marked as sold out.")
        released = update(campaigns).values(sold_out=still, built_from=None)  # so that the schedule builds again
        connection.execute(released.where(campaigns.c.id == campaign.id))


def _refill(backend: Backend, connection: Connection, campaign: Record, edition: Record, item: str) -> _Refill:
    files = files_of(backend, edition)
    sheets = connection.execute(flyers_of(edition)).all()
    printed = {sheet.label: files.items.positions(entry["item"] for entry in sheet.entries) for sheet in sheets}
    (gone,) = files.items.positions([item]).tolist()
    holding = [sheet for sheet in sheets if gone in printed[sheet.label]]
    if not holding:
        raise BadInput(f"No flyer of edition {edition.number} holds item {item!r}.")
    built_with, barring = _quotas(backend, connection, campaign, edition, files)
    all_gone = [*files.items.find([*edition.sold_out, *campaign.sold_out]), gone]
    built_with = [quota for quota in built_with if not np.isin(quota.items, all_gone).all()]  # their pins
    new, replacements = {sheet.label: sheet.entries for sheet in sheets}, {}
    for sheet in holding:
        flyer, scores = printed[sheet.label], files.groups["scores"][sheet.position]
        # A default that gave way when the edition was built does not bind now either.
        kept = [each for each in built_with if each.most is None or np.isin(flyer, each.items).sum() <= each.most]
        refilled = swap_item(scores * files.groups["weights"], flyer, gone, [*kept, *barring])
        new[sheet.label] = entries(files.items, refilled, scores)
        replacements[sheet.label] = files.items.ids[refilled[flyer == gone].item()]
    return _Refill(files.items.ids[gone], new, replacements)


def _quotas(
    backend: Backend, connection: Connection, campaign: Record, edition: Record, files: EditionFiles
) -> tuple[list[Quota], list[Quota]]:
    """The edition's quotas on a flyer's mix, and those that bar items today, by its rules and the campaign's."""
    selections = [Selection(**each.settings["rules"]["items"]) for each in (edition, campaign)]
    dataset = by_id(connection, datasets, campaign.dataset_id)
    today = with_present_attributes(backend, View(dataset, dataset.revision, "items"), files.items)
    barring = [
        Quota(name, np.flatnonzero(~passes), most=0)
        for selection in selections
        for name, passes in tests_of(today, selection, "items")
    ]
    barring.append(Quota(SOLD_OUT, files.items.find(campaign.sold_out), most=0))
    outdated = {quota.name for quota in barring}
    return [quota for quota in files.quotas if quota.name not in outdated], barring


def _store(backend: Backend, connection: Connection, edition: Record, refill: _Refill) -> None:
    versions = version_codes({label: [entry["item"] for entry in each] for label, each in refill.entries.items()})
    for label, each in refill.entries.items():
        flyer = update(flyers).where(flyers.c.edition_id == edition.id, flyers.c.label == label)
        connection.execute(flyer.values(entries=each, version=versions[label]))
    # Nobody has seen the new item's price.
    changes = {"sold_out": [*edition.sold_out, refill.item], "prices_confirmed": False}
    connection.execute(update(editions).where(editions.c.id == edition.id).values(changes))
    revise(backend, connection, editions.c.id == edition.id)
