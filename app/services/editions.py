"""List and read editions, lock one, and make one live."""

from collections.abc import Hashable, Iterable, Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select, update

from app.errors import Conflict, NotFound
from app.services.arms import Arm
from app.services.campaign_settings import CampaignSettings
from app.services.records import Page, Paging, find, find_locked, page_of
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import campaigns, editions, flyers, members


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
        edition = find_edition(connection, find_locked(connection, campaigns, name), number)
        connection.execute(update(editions).where(editions.c.id == edition.id).values(locked=locked))
    return get_edition(backend, name, number)


def make_live(backend: Backend, name: str, number: int) -> EditionReport:
    with backend.db.write() as connection:
        campaign = find_locked(connection, campaigns, name)
        edition = find_edition(connection, campaign, number)
        if edition.id != campaign.live_edition_id and is_live_locked(connection, campaign):
            raise Conflict("The live edition is locked. Unlock it first.")
        connection.execute(update(campaigns).where(campaigns.c.id == campaign.id).values(live_edition_id=edition.id))
    return get_edition(backend, name, number)
