"""List and read editions, lock one, and make one live."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Select, bindparam, delete, func, insert, literal, select, update

from app.errors import Conflict, NotFound
from app.services.campaigns.audience import Arm
from app.services.campaigns.settings import PRINT_FIELDS, CampaignSettings
from app.services.common.records import Page, Paging, by_id, find, find_locked, page_of
from app.services.editions.files import EditionFiles
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import campaigns, datasets, editions, flyers, locked_pictures, members, pictures


class EditionSummary(BaseModel):
    method: str
    groups: int
    expected_hits: float | None = Field(
        description="Items per flyer that customers are expected to pick anyway. Only a hold-out measures extra sales."
    )
    single_flyer_hits: float | None = Field(description="The same with one flyer for everyone.")
    calibrated: bool = Field(description="Whether scores are chances that were checked against held-out history.")
    notes: list[str]
    non_merchandise: list[dict[str, str | None]] = Field(description="Left out as probable postage, fees and the like.")
    data_until: datetime | None


class Edition(EditionSummary):
    edition: int
    live: bool
    locked: bool
    fallback_group: int
    sold_out: list[str]
    dataset_revision: int
    created_at: datetime
    exported_at: datetime | None = Field(description="When its mailing list was first exported. It is then kept.")


class Distinctive(BaseModel):
    lift: float = Field(description="How many times as common it is in this group as among all customers.")


class DistinctiveItem(Distinctive):
    item: str
    title: str | None


class DistinctiveCategory(Distinctive):
    category: str


class GroupProfile(BaseModel):
    group: int = Field(validation_alias="label")
    version: str
    arm: Arm
    print_run: int
    distinctive_items: list[DistinctiveItem]
    distinctive_categories: list[DistinctiveCategory]
    place: tuple[float, float] = Field(description="On a map where groups with like tastes lie close.")


class EditionReport(Edition):
    settings: CampaignSettings
    profiles: list[GroupProfile]


def editions_of(dataset: Record) -> ColumnElement[bool]:
    return editions.c.campaign_id.in_(select(campaigns.c.id).where(campaigns.c.dataset_id == dataset.id))


def cache_space(edition: Record) -> str:
    return f"{edition.uid}:{edition.revision}"


def revise(backend: Backend, connection: Connection, which: ColumnElement[bool]) -> None:
    """Move editions to a new cache space, because an answer about them is changing."""
    for edition in connection.execute(select(editions.c.uid, editions.c.revision).where(which)).all():
        backend.cache.drop(cache_space(edition))
    connection.execute(update(editions).where(which).values(revision=editions.c.revision + 1))


def version_codes(sheets: Mapping[int, Iterable[Hashable]]) -> dict[int, str]:
    """Groups with the same items share a print version, named after the lowest of their labels."""
    first: dict[frozenset[Hashable], int] = {}
    return {label: f"V{first.setdefault(frozenset(sheets[label]), label):02}" for label in sorted(sheets)}


def change_print_runs(connection: Connection, which: ColumnElement[bool], people: Any, step: int) -> None:
    """Add `step` copies for each of these customers to their flyer, in the complete editions among `which`."""
    complete = select(editions.c.id).where(which, editions.c.number.is_not(None))
    counted = select(members.c.edition_id.label("e"), members.c.label.label("g"), func.count().label("n"))
    counted = counted.where(members.c.edition_id.in_(complete), members.c.customer_id.in_(people))
    changes = [row._asdict() for row in connection.execute(counted.group_by(members.c.edition_id, members.c.label))]
    if changes:
        flyer = update(flyers).where(flyers.c.edition_id == bindparam("e"), flyers.c.label == bindparam("g"))
        connection.execute(flyer.values(print_run=flyers.c.print_run + step * bindparam("n")), changes)


def forget_members(backend: Backend, connection: Connection, edition: Record, numbers: Sequence[int]) -> None:
    """Take erased customers out of the edition's model and its members. The caller holds the dataset's lock."""
    theirs = delete(members).where(members.c.edition_id == edition.id, members.c.customer_id.in_(numbers))
    if positions := connection.scalars(theirs.returning(members.c.position)).all():
        files = EditionFiles(backend.files, edition.uid, edition.summary["method"])
        with suppress(FileNotFoundError):  # a model that is lost holds nobody
            files.save_model(files.model.forget(np.array(positions)))


def no_edition_yet(name: str) -> NotFound:
    return NotFound(f"Campaign {name!r} has no edition yet. POST to its /editions to build one.")


def find_edition(connection: Connection, campaign: Record, number: int | None) -> Record:
    """By its number, or else the live one."""
    which = editions.c.id == campaign.live_edition_id if number is None else editions.c.number == number
    edition = connection.execute(select(editions).where(editions.c.campaign_id == campaign.id, which)).first()
    if edition is None and number is None:
        raise no_edition_yet(campaign.name)
    if edition is None:
        raise NotFound(f"Campaign {campaign.name!r} has no edition {number}, or it has been pruned.")
    return edition


def flyers_of(edition: Record) -> Select[*tuple[Any, ...]]:
    return select(flyers).where(flyers.c.edition_id == edition.id).order_by(flyers.c.label)


def is_live_locked(connection: Connection, campaign: Record) -> bool:
    return bool(connection.scalar(select(editions.c.locked).where(editions.c.id == campaign.live_edition_id)))


def _fields(campaign: Record, edition: Record) -> dict[str, Any]:
    return {
        **edition._mapping,
        **edition.summary,
        "edition": edition.number,
        "live": edition.id == campaign.live_edition_id,
    }


def list_editions(backend: Backend, name: str, paging: Paging) -> Page[Edition]:
    with backend.db.read() as connection:
        campaign = find(connection, campaigns, name)
        query = select(editions).where(editions.c.campaign_id == campaign.id, editions.c.number.is_not(None))
        return page_of(
            connection, query.order_by(editions.c.number.desc()), paging, lambda row: Edition(**_fields(campaign, row))
        )


def get_edition(backend: Backend, name: str, number: int | None) -> EditionReport:
    with backend.db.read() as connection:
        campaign = find(connection, campaigns, name)
        edition = find_edition(connection, campaign, number)
        profiles = [{**flyer._mapping, **flyer.profile} for flyer in connection.execute(flyers_of(edition))]
    return EditionReport.model_validate({**_fields(campaign, edition), "profiles": profiles})


def set_locked(backend: Backend, name: str, number: int, locked: bool) -> EditionReport:
    with backend.db.write() as connection:
        campaign = find_locked(connection, campaigns, name)
        edition = find_edition(connection, campaign, number)
        if locked and not edition.locked:
            _freeze(connection, campaign, edition)
        elif not locked:
            connection.execute(delete(locked_pictures).where(locked_pictures.c.edition_id == edition.id))
            connection.execute(update(editions).where(editions.c.id == edition.id).values(locked=False, locked_at=None))
    return get_edition(backend, name, number)


def _freeze(connection: Connection, campaign: Record, edition: Record) -> None:
    """Keep the wording, layout, pictures, names and addresses as they are now."""
    settings = edition.settings | {name: campaign.settings[name] for name in PRINT_FIELDS if name in campaign.settings}
    revision = by_id(connection, datasets, campaign.dataset_id).revision
    frozen = update(editions).values(locked=True, locked_at=revision, settings=settings)
    connection.execute(frozen.where(editions.c.id == edition.id))
    present = select(literal(edition.id), *pictures.c["name", "file"]).where(
        pictures.c.dataset_id == campaign.dataset_id
    )
    connection.execute(insert(locked_pictures).from_select(["edition_id", "name", "file"], present))


def print_settings(campaign: Record, edition: Record) -> CampaignSettings:
    """The campaign's, so that a change needs no new build, or those that a locked edition keeps."""
    return CampaignSettings(**(edition if edition.locked else campaign).settings)


def require_unlocked(edition: Record, change: str) -> None:
    if edition.locked:
        raise Conflict(f"Edition {edition.number} is locked. Unlock it to {change}.")


def printed_items(connection: Connection, edition: Record) -> set[str]:
    return {entry["item"] for flyer in connection.execute(flyers_of(edition)) for entry in flyer.entries}


def make_live(backend: Backend, name: str, number: int) -> EditionReport:
    with backend.db.write() as connection:
        campaign = find_locked(connection, campaigns, name)
        edition = find_edition(connection, campaign, number)
        if edition.id != campaign.live_edition_id and is_live_locked(connection, campaign):
            raise Conflict("The live edition is locked. Unlock it first.")
        gone = sorted(printed_items(connection, edition).intersection(campaign.sold_out))
        if gone and edition.id != campaign.live_edition_id:
            raise Conflict(f"Edition {number} holds {gone[0]!r}, which is sold out. Swap it out there, or release it.")
        connection.execute(update(campaigns).where(campaigns.c.id == campaign.id).values(live_edition_id=edition.id))
    return get_edition(backend, name, number)
