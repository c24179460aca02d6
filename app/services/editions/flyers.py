"""An edition's flyers, and each group's members and model."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from app.engine.types import Ints
from app.errors import NotFound
from app.services.campaigns.audience import Arm
from app.services.common.records import Page, Paging, find, page_of
from app.services.editions import files as edition_files
from app.services.editions.editions import cache_space, find_edition, flyers_of
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.database import Record
from app.storage.tables import campaigns, customers, flyers, members


class FlyerItem(BaseModel):
    item: str = Field(examples=["85123A"])
    score: float = Field(description="The group's mean chance of wanting it, or its group rating.", examples=[0.31])
    attributes: dict[str, str] = Field(examples=[{"title": "Hanging lantern", "price": "2.95"}])
    inferred: list[str] = Field(description="The attributes that were read off receipts.", examples=[["price"]])


class Flyer(BaseModel):
    edition: int = Field(examples=[4])
    group: int = Field(examples=[3])
    version: str = Field(description="Groups with the same items share a print version.", examples=["V03"])
    items: list[FlyerItem]


class GroupFlyer(Flyer):
    print_run: int = Field(description="How many customers get it.", examples=[1240])
    arm: Arm


class FlyerPage(Page[GroupFlyer]):
    edition: int


class MemberPage(Page[str]):
    edition: int
    group: int


class ModelPage(Page[FlyerItem]):
    """The group's score for every item, best first. A reader key sees none that the rules keep off the flyers."""

    edition: int
    group: int


def shown(entries: list[dict[str, Any]], listed: list[str]) -> list[dict[str, Any]]:
    """Flyer entries with only these attributes."""
    return [
        entry
        | {"attributes": {name: entry["attributes"][name] for name in listed if name in entry["attributes"]}}
        | {"inferred": [name for name in entry["inferred"] if name in listed]}
        for entry in entries
    ]


def flyer_fields(campaign: Record, number: int, flyer: Record) -> dict[str, Any]:
    return {
        **flyer._mapping,
        "edition": number,
        "group": flyer.label,
        "items": shown(flyer.entries, campaign.settings["item_attributes"]),
    }


def files_of(backend: Backend, edition: Record) -> edition_files.EditionFiles:
    return edition_files.loaded(backend.files, edition.uid, edition.summary["method"], edition.revision)


def open_edition(connection: Connection, name: str, number: int | None) -> tuple[Record, Record]:
    campaign = find(connection, campaigns, name)
    edition = find_edition(connection, campaign, number)
    # Read again: settings that are older than the edition's revision must not be cached under it.
    return find(connection, campaigns, name), edition


def find_flyer(connection: Connection, edition: Record, group: int) -> Record:
    flyer = connection.execute(flyers_of(edition).where(flyers.c.label == group)).first()
    if flyer is None:
        raise NotFound(f"Edition {edition.number} has no group {group}.")
    return flyer


def list_flyers(backend: Backend, name: str, number: int | None, paging: Paging) -> bytes:
    """A FlyerPage, as JSON."""
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)

        def render() -> bytes:
            page = page_of(
                connection, flyers_of(edition), paging, lambda row: flyer_fields(campaign, edition.number, row)
            )
            return FlyerPage(**dict(page), edition=edition.number).model_dump_json().encode()

        key = b"flyers:%d:%d" % (paging.offset, paging.limit)
        return cached_one(backend.cache, cache_space(edition), key, render)


def get_flyer(backend: Backend, name: str, number: int | None, group: int) -> GroupFlyer:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        return GroupFlyer(**flyer_fields(campaign, edition.number, find_flyer(connection, edition, group)))


def list_members(backend: Backend, name: str, number: int | None, group: int, paging: Paging) -> MemberPage:
    with backend.db.read() as connection:
        _, edition = open_edition(connection, name, number)
        find_flyer(connection, edition, group)
        query = (
            select(customers.c.name).join(members, members.c.customer_id == customers.c.id).order_by(members.c.position)
        )
        query = query.where(
            members.c.edition_id == edition.id, members.c.label == group, customers.c.suppressed_at.is_(None)
        )
        page = page_of(connection, query, paging, lambda row: row.name)
    return MemberPage(**dict(page), edition=edition.number, group=group)


def get_group_model(
    backend: Backend, name: str, number: int | None, group: int, paging: Paging, *, admin: bool = True
) -> ModelPage:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        flyer = find_flyer(connection, edition, group)
    files = files_of(backend, edition)
    scores = files.groups["scores"][flyer.position]
    ranked = np.argsort(-scores, kind="stable")
    if not admin:
        ranked = ranked[~np.isin(ranked, _barred(files, campaign))]
    best = ranked[paging.offset : paging.offset + paging.limit]
    listed = shown(edition_files.entries(files.items, best, scores), campaign.settings["item_attributes"])
    return ModelPage.model_validate(
        {"items": listed, "total": len(ranked), "edition": edition.number, "group": group, **dict(paging)}
    )


def _barred(files: edition_files.EditionFiles, campaign: Record) -> Ints:
    """Items that the edition's rules keep off every flyer, or that the campaign has excluded since."""
    excluded = files.items.find(campaign.settings["rules"]["items"]["exclude"])
    return np.concatenate([excluded, *(quota.items for quota in files.quotas if quota.most == 0)])
