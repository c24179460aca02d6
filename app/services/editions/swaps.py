"""Swap an item off an edition without moving anyone. One that has sold out also stays off later editions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.engine.grouping.fill import swap_item
from app.engine.plan import UNKNOWN, Quota
from app.errors import BadInput, Conflict, NotFound
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.rules import SOLD_OUT, barring_quotas
from app.services.campaigns.sections import Sections
from app.services.common.fields import Id, Name, Strict
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked
from app.services.datasets.ids import normal_id
from app.services.editions.editions import (
    find_edition,
    flyers_of,
    printed_items,
    raise_edition_revision,
    require_unlocked,
    version_codes,
)
from app.services.editions.exclusions import bars
from app.services.editions.files import EditionFiles, files_of, stored_items
from app.services.editions.households import read_residents
from app.services.editions.present import with_present_attributes
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, EditionRow, FlyerRow, StoredItem


class SwapRequest(Strict):
    item: Id
    replacement: Id | None = Field(None, description="By default, the next best that keeps the rules.", examples=[None])
    version: Name | None = Field(
        None, description="Only on this version. The item then does not count as sold out.", examples=[None]
    )


class Place(BaseModel):
    version: str = Field(description="As it is now. Groups that share a version may get different items.")
    group: int
    rank: int
    item: str


class Swap(BaseModel):
    edition: int
    item: str
    replacements: dict[int, str] = Field(description="The new item, by group.", examples=[{"3": "22423"}])
    places: list[Place] = Field(description="What was put where.")


@dataclass(frozen=True)
class _Refill:
    item: str
    is_sold_out: bool
    before: dict[int, list[str]]  # every flyer's items, by group
    flyers: dict[int, list[StoredItem]]  # the changed ones


def swap_out(backend: Backend, name: str, number: int, asked: SwapRequest) -> Swap:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        require_unlocked(edition, "change its flyers")
        refill = _refill(backend, session, edition, asked)
    with backend.db.write() as session:
        edition = find_edition(session, name, number, lock=True)
        require_unlocked(edition, "change its flyers")
        places = _store(backend, session, edition, refill)
        if refill.is_sold_out:
            edition.campaign.sold_out = list(dict.fromkeys([*edition.campaign.sold_out, refill.item]))
    return Swap(
        edition=number, item=refill.item, replacements={each.group: each.item for each in places}, places=places
    )


def swap_out_sold_out(backend: Backend, session: Session, edition: EditionRow) -> None:
    """For a new edition, which may hold items that sold out while it was built."""
    printed = printed_items(session, edition) if edition.campaign.sold_out else {}
    for item in [item for item in edition.campaign.sold_out if item in printed]:
        _store(backend, session, edition, _refill(backend, session, edition, SwapRequest(item=item)))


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


def _refill(backend: Backend, session: Session, edition: EditionRow, asked: SwapRequest) -> _Refill:
    files, flyers = files_of(backend, edition), session.scalars(flyers_of(edition)).all()
    (gone,) = files.items.indices([asked.item]).tolist()
    holding = [
        each for each in flyers if asked.version in (None, each.version) and gone in files.items.indices(each.item_ids)
    ]
    if asked.version not in (None, *(each.version for each in flyers)):
        raise BadInput(f"Edition {edition.number} has no version {asked.version!r}.")
    if not holding:
        which = f"flyer of version {asked.version} in" if asked.version else "flyer of"
        raise BadInput(f"No {which} edition {edition.number} holds item {asked.item!r}.")
    refill = _Refill(files.items.ids[gone], asked.version is None, {each.group: each.item_ids for each in flyers}, {})
    built_with, barring = _quotas(backend, edition, files)
    all_gone = [*files.items.find([*edition.sold_out, *edition.campaign.sold_out]), *[gone] * refill.is_sold_out]
    built_with = [quota for quota in built_with if not np.isin(quota.items, all_gone).all()]  # drop their pins
    named = None if asked.replacement is None else _replacement(files, holding, asked.replacement)
    sections, of_people = (
        Sections(files.items, settings_of(edition).rules.sections),
        list(_bars(backend, session, edition)),
    )
    for flyer in holding:
        old, scores = files.items.indices(flyer.item_ids), files.groups["scores"][flyer.group_index]
        # Skip caps that this flyer already exceeds: they are optional ones that the build dropped.
        kept = [each for each in built_with if each.most is None or np.isin(old, each.items).sum() <= each.most]
        kept += [quota for quota, groups in of_people if flyer.group in groups]
        swapped_off = files.items.find(flyer.profile.get("swapped_off", []))
        kept.append(Quota("no item that was swapped off it", swapped_off, most=0, optional=True))
        kept += sections.of_place(old.tolist().index(gone))
        new = swap_item(scores * files.groups["weights"], old, gone, [*kept, *barring], named)
        refill.flyers[flyer.group] = stored_items(files.items, new, scores)
    if not refill.is_sold_out:
        _check_reach(edition, [each for each in flyers if each not in holding], refill.item)
    return refill


def _replacement(files: EditionFiles, holding: list[FlyerRow], replacement: str) -> int:
    if (index := files.items.indices([replacement]))[0] == UNKNOWN:
        raise BadInput(f"The edition knows no item {replacement!r}. If it is new since, revise the edition first.")
    if twice := [each.version for each in holding if files.items.ids[int(index[0])] in each.item_ids]:
        raise BadInput(f"Item {replacement!r} is on version {twice[0]} already.")
    return int(index[0])


def _quotas(backend: Backend, edition: EditionRow, files: EditionFiles) -> tuple[list[Quota], list[Quota]]:
    """Two lists: the quotas stored with the edition, and those that bar items, from today's items and rules."""
    today = with_present_attributes(backend, edition, files.items)
    barring = [quota for row in (edition, edition.campaign) for quota in barring_quotas(today, settings_of(row).rules)]
    barring.append(Quota(SOLD_OUT, files.items.find(edition.campaign.sold_out), most=0))
    outdated = {quota.name for quota in barring}
    return [quota for quota in files.quotas if quota.name not in outdated], barring


def _bars(backend: Backend, session: Session, edition: EditionRow) -> Iterator[tuple[Quota, set[int]]]:
    """Each `never` rule as a quota, with the groups in which someone falls under it."""
    if rules := [*settings_of(edition).rules.never, *settings_of(edition.campaign).rules.never]:
        residents = read_residents(backend, session, edition)
        for never, customers, items in bars(backend, edition, residents["key"], rules):
            yield Quota(never.name, np.flatnonzero(items), most=0), set(residents["group"].filter(customers))


def _check_reach(edition: EditionRow, others: list[FlyerRow], item: str) -> None:
    left = sum(each.print_run for each in others if item in each.item_ids)
    for reach in settings_of(edition).rules.reach:
        if normal_id(reach.item) == normal_id(item) and left < reach.at_least:
            raise BadInput(f"The swap would break a rule: {reach.name}, and it would reach only {left:,}.")


def _store(backend: Backend, session: Session, edition: EditionRow, refill: _Refill) -> list[Place]:
    flyers = session.scalars(flyers_of(edition)).all()
    if {each.group: each.item_ids for each in flyers} != refill.before:
        raise Conflict("Another item was swapped meanwhile. Send this one again.")
    for flyer in flyers:
        if flyer.group in refill.flyers:
            flyer.items = refill.flyers[flyer.group]
            flyer.profile = flyer.profile | {"swapped_off": [*flyer.profile.get("swapped_off", []), refill.item]}
    versions = version_codes({flyer.group: flyer.item_ids for flyer in flyers})
    for flyer in flyers:
        flyer.version = versions[flyer.group]
    edition.sold_out = [*edition.sold_out, *[refill.item] * refill.is_sold_out]
    raise_edition_revision(backend, edition)
    ranks = {group: refill.before[group].index(refill.item) for group in refill.flyers}
    return [
        Place(version=versions[group], group=group, rank=at + 1, item=refill.flyers[group][at]["item"])
        for group, at in ranks.items()
    ]
