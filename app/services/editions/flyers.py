"""An edition's flyers, and each group's members and model."""

from functools import partial

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy.orm import Session

from app.engine.types import Ints
from app.errors import NotFound
from app.services.campaigns.audience import Arm
from app.services.campaigns.campaigns import settings_of
from app.services.common.paging import Page, Paging
from app.services.editions.editions import find_edition, flyers_of, print_settings, printed_items, profile_of
from app.services.editions.files import EditionFiles, files_of, stored_items
from app.services.editions.members import members_of
from app.services.editions.present import present_items
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.tables import CustomerRow, EditionRow, FlyerRow, StoredItem, members


class FlyerItem(BaseModel):
    item: str = Field(examples=["85123A"])
    score: float = Field(description="The group's mean chance of wanting it, or its group rating.", examples=[0.31])
    attributes: dict[str, str] = Field(examples=[{"title": "Hanging lantern", "price": "2.95"}])
    inferred: list[str] = Field(description="The attributes that were read off receipts.", examples=[["price"]])
    printed: dict[str, str] = Field(description="Its prices as the flyer shows them.", examples=[{"price": "£2.95"}])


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


def with_attributes(items: list[StoredItem], listed: list[str]) -> list[StoredItem]:
    """The items with only the listed attributes."""
    return [
        {
            **each,
            "attributes": {name: each["attributes"][name] for name in listed if name in each["attributes"]},
            "inferred": [name for name in each["inferred"] if name in listed],
            "printed": {name: text for name, text in each.get("printed", {}).items() if name in listed},
        }
        for each in items
    ]


def show_flyer(backend: Backend, session: Session, edition: EditionRow, flyer: FlyerRow) -> GroupFlyer:
    items = with_attributes(
        present_items(backend, session, edition, flyer.items), print_settings(edition).item_attributes
    )
    fields = {"edition": edition.number, "items": items}
    return GroupFlyer.model_validate(dict(profile_of(flyer)) | fields)


def find_flyer(session: Session, edition: EditionRow, group: int) -> FlyerRow:
    flyer = session.scalar(flyers_of(edition).filter_by(group=group))
    if flyer is None:
        raise NotFound(f"Edition {edition.number} has no group {group}.")
    return flyer


def list_flyers(backend: Backend, name: str, number: int | None, paging: Paging) -> bytes:
    """A FlyerPage, as JSON."""
    with backend.db.read() as session:
        edition = find_edition(session, name, number)

        def render() -> bytes:
            show = partial(show_flyer, backend, session, edition)
            page = paging.of_query(session, flyers_of(edition), show)
            return FlyerPage(**dict(page), edition=edition.number).model_dump_json().encode()

        key = b"flyers:%d:%d:%d" % (edition.campaign.revision, paging.offset, paging.limit)
        return cached_one(backend.cache, edition.cache_space, key, render)


def get_flyer(backend: Backend, name: str, number: int | None, group: int) -> GroupFlyer:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        return show_flyer(backend, session, edition, find_flyer(session, edition, group))


def printed_titles(backend: Backend, name: str, numbers: list[int]) -> dict[str, str]:
    """The title of every item in these editions."""
    with backend.db.read() as session:
        editions = [find_edition(session, name, number) for number in numbers]
        printed = [
            present_items(backend, session, each, list(printed_items(session, each).values())) for each in editions
        ]
    return {each["item"]: title_of(each) for items in printed for each in items}


def title_of(item: StoredItem) -> str:
    return item["attributes"].get("title", item["item"])


def list_members(backend: Backend, name: str, number: int | None, group: int, paging: Paging) -> MemberPage:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        find_flyer(session, edition, group)
        query = members_of(edition).where(members.c.group == group).order_by(members.c.user_index)
        page = paging.of_query(session, query.with_only_columns(CustomerRow.id), str)
    return MemberPage(**dict(page), edition=edition.number, group=group)


def get_group_model(
    backend: Backend, name: str, number: int | None, group: int, paging: Paging, *, admin: bool = True
) -> ModelPage:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        flyer = find_flyer(session, edition, group)
    files = files_of(backend, edition)
    scores = files.groups["scores"][flyer.group_index]
    ranked = np.argsort(-scores, kind="stable")
    if not admin:
        ranked = ranked[~np.isin(ranked, barred_items(files, edition))]
    best = stored_items(files.items, ranked[paging.offset : paging.offset + paging.limit], scores)
    with backend.db.read() as session:
        listed = with_attributes(
            present_items(backend, session, edition, best), print_settings(edition).item_attributes
        )
    page = {"items": listed, "total": len(ranked), **dict(paging)}
    return ModelPage.model_validate(page | {"edition": edition.number, "group": group})


def barred_items(files: EditionFiles, edition: EditionRow) -> Ints:
    """The items that the edition's rules keep off every flyer, or that the campaign has excluded since."""
    excluded = files.items.find(settings_of(edition.campaign).rules.items.exclude)
    return np.concatenate([excluded, *(quota.items for quota in files.quotas if quota.most == 0)])
