"""Items that have sold out: swap one off an edition without moving anyone, and keep it off later ones."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.engine.grouping.fill import swap_item
from app.engine.plan import Quota
from app.errors import BadInput, Conflict, NotFound
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.rules import SOLD_OUT, hidden_items
from app.services.campaigns.selection import tests_of
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked
from app.services.datasets.ids import normal_id
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import with_present_attributes
from app.services.editions.editions import (
    find_edition,
    flyers_of,
    printed_items,
    raise_edition_revision,
    require_unlocked,
    version_codes,
)
from app.services.editions.files import EditionFiles, files_of, stored_items
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, EditionRow, StoredItem


class Swap(BaseModel):
    edition: int
    item: str
    replacements: dict[int, str] = Field(description="The new item, by group.", examples=[{"3": "22423"}])


@dataclass(frozen=True)
class _Refill:
    item: str
    flyers: dict[int, list[StoredItem]]  # the changed ones, by group
    replacements: dict[int, str]


def swap_out(backend: Backend, name: str, number: int, item: str) -> Swap:
    with backend.db.read() as session:
        before = find_edition(session, name, number)
        require_unlocked(before, "change its flyers")
        refill = _refill(backend, session, before, item)
    with backend.db.write() as session:
        edition = find_edition(session, name, number, lock=True)
        require_unlocked(edition, "change its flyers")
        if edition.sold_out != before.sold_out:
            raise Conflict("Another item was swapped meanwhile. Send this one again.")
        _store(backend, session, edition, refill)
        edition.campaign.sold_out = list(dict.fromkeys([*edition.campaign.sold_out, refill.item]))
    return Swap(edition=number, item=refill.item, replacements=refill.replacements)


def swap_out_sold_out(backend: Backend, session: Session, edition: EditionRow) -> None:
    """For a new edition, which may hold items that sold out while it was built."""
    printed = printed_items(session, edition) if edition.campaign.sold_out else {}
    for item in [item for item in edition.campaign.sold_out if item in printed]:
        _store(backend, session, edition, _refill(backend, session, edition, item))


def list_sold_out(backend: Backend, name: str, paging: Paging) -> Page[str]:
    with backend.db.read() as session:
        return paging.of_list(find(session, CampaignRow, name).sold_out)


def release(backend: Backend, name: str, item: str) -> None:
    """Let later editions and swaps use the item again."""
    with backend.db.write() as session:
        campaign = find_locked(session, CampaignRow, name)
        still = [each for each in campaign.sold_out if normal_id(each) != normal_id(item)]
        if still == campaign.sold_out:
            raise NotFound(f"Item {item!r} is not marked as sold out.")
        campaign.sold_out, campaign.built_from = still, None  # so that the schedule builds again


def _refill(backend: Backend, session: Session, edition: EditionRow, item: str) -> _Refill:
    files = files_of(backend, edition)
    (gone,) = files.items.indices([item]).tolist()
    holding = [flyer for flyer in session.scalars(flyers_of(edition)) if gone in files.items.indices(flyer.item_ids)]
    if not holding:
        raise BadInput(f"No flyer of edition {edition.number} holds item {item!r}.")
    built_with, barring = _quotas(backend, edition, files)
    all_gone = [*files.items.find([*edition.sold_out, *edition.campaign.sold_out]), gone]
    built_with = [quota for quota in built_with if not np.isin(quota.items, all_gone).all()]  # drop their pins
    refill = _Refill(files.items.ids[gone], {}, {})
    for flyer in holding:
        old, scores = files.items.indices(flyer.item_ids), files.groups["scores"][flyer.group_index]
        # Skip caps that this flyer already exceeds: they are optional ones that the build dropped.
        kept = [each for each in built_with if each.most is None or np.isin(old, each.items).sum() <= each.most]
        new = swap_item(scores * files.groups["weights"], old, gone, [*kept, *barring])
        refill.flyers[flyer.group] = stored_items(files.items, new, scores)
        refill.replacements[flyer.group] = files.items.ids[new[old == gone].item()]
    return refill


def _quotas(backend: Backend, edition: EditionRow, files: EditionFiles) -> tuple[list[Quota], list[Quota]]:
    """Two lists: the quotas stored with the edition, and those that bar items, from today's items and rules."""
    today = with_present_attributes(backend, TableView.current(edition.campaign.dataset, "items"), files.items)
    barring = [
        Quota(name, np.flatnonzero(~passes), most=0)
        for settings in (settings_of(edition), settings_of(edition.campaign))
        for name, passes in tests_of(today, settings.rules.items, "items")
    ]
    barring.append(Quota(SOLD_OUT, files.items.find(edition.campaign.sold_out), most=0))
    barring += hidden_items(today)
    outdated = {quota.name for quota in barring}
    return [quota for quota in files.quotas if quota.name not in outdated], barring


def _store(backend: Backend, session: Session, edition: EditionRow, refill: _Refill) -> None:
    flyers = session.scalars(flyers_of(edition)).all()
    for flyer in flyers:
        flyer.items = refill.flyers.get(flyer.group, flyer.items)
    versions = version_codes({flyer.group: flyer.item_ids for flyer in flyers})
    for flyer in flyers:
        flyer.version = versions[flyer.group]
    edition.sold_out = [*edition.sold_out, refill.item]
    edition.prices_confirmed = False  # nobody has seen the new item's price
    raise_edition_revision(backend, edition)
