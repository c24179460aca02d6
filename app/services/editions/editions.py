"""Find, list and read editions, lock one, and make one live."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import date, datetime

from pydantic import BaseModel, Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from app.errors import Conflict, NotFound
from app.formats.money import PriceList
from app.services.campaigns.audience import Arm
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.settings import CampaignSettings
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked
from app.services.datasets.ids import normal_id
from app.services.datasets.pictures import freeze_pictures, unfreeze_pictures
from app.services.datasets.snapshot import NonMerchandise
from app.services.editions.present import present_items
from app.services.editions.spending import ControlGroup, SpendNoise, control_group
from app.services.jobs.notifications import announce
from app.services.jobs.schedules import PRINT_FIELDS
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, DatasetRow, EditionRow, FlyerRow, StoredItem

IS_COMPLETE = EditionRow.number.is_not(None) & EditionRow.campaign_id.is_not(None)


class ReachResult(BaseModel):
    item: str
    at_least: int
    pieces: int
    hits_lost: float | None = Field(
        description="Expected, over the whole mailing. Null if it is on every flyer, or sold out."
    )


class EditionSummary(BaseModel):
    method: str
    groups: int
    starts: date | None = Field(None, description="The first day on which the flyers are valid.")
    ends: date | None = None
    revises: int | None = Field(None, description="The edition whose flyers, members and arms it keeps.")
    follows: int | None = Field(
        None, description="The edition that was last mailed, or else live, when it was planned."
    )
    replaces: int | None = Field(None, description="The edition that was live when it was finished.")
    reach: list[ReachResult] = []
    pieces_listed: int | None = Field(None, description="The rows of its mailing list, when that was last exported.")
    spend_noise: SpendNoise | None = None
    expected_hits: float | None = Field(
        description="Items per flyer that customers are expected to pick anyway. Only a hold-out measures extra sales."
    )
    expected_hits_range: tuple[float, float] | None = Field(
        None, description="From how far forecasts would have missed in the dataset's earlier periods."
    )
    single_flyer_hits: float | None = Field(description="The same with one flyer for everyone.")
    calibrated: bool = Field(description="Whether scores are chances that were checked against held-out history.")
    notes: list[str]
    non_merchandise: list[NonMerchandise] = Field(description="Left out as probable postage, fees and the like.")
    data_until: datetime | None
    heeds_consent: bool = Field(
        False, description="False if it is older than 0.4.0. Its lists heed refusals all the same."
    )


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
    group: int
    version: str
    arm: Arm
    print_run: int
    distinctive_items: list[DistinctiveItem]
    distinctive_categories: list[DistinctiveCategory]
    place: tuple[float, float] = Field(description="On a map where groups with like tastes lie close.")


class EditionReport(Edition):
    settings: CampaignSettings
    profiles: list[GroupProfile]
    control_group: ControlGroup | None = Field(None, description="What it can detect. Needs a `holdout` or `costs`.")


def summary_of(edition: EditionRow) -> EditionSummary:
    return EditionSummary(**edition.summary)


def print_settings(edition: EditionRow) -> CampaignSettings:
    """The campaign's settings, so that a change needs no new build, or the copy that a locked edition keeps."""
    return settings_of(edition if edition.locked else edition.campaign)


def profile_of(flyer: FlyerRow) -> GroupProfile:
    fields = {"group": flyer.group, "version": flyer.version, "arm": flyer.arm, "print_run": flyer.print_run}
    return GroupProfile.model_validate(fields | flyer.profile)


def editions_of(session: Session, dataset: DatasetRow) -> Sequence[EditionRow]:
    """The complete editions of all its campaigns."""
    campaigns = select(CampaignRow.id).filter_by(dataset_id=dataset.id)
    return session.scalars(select(EditionRow).where(EditionRow.campaign_id.in_(campaigns), IS_COMPLETE)).all()


def flyers_of(edition: EditionRow) -> Select[FlyerRow]:
    return select(FlyerRow).filter_by(edition_id=edition.id).order_by(FlyerRow.group)


def printed_items(session: Session, edition: EditionRow) -> dict[str, StoredItem]:
    return {each["item"]: each for flyer in session.scalars(flyers_of(edition)) for each in flyer.items}


def raise_edition_revision(backend: Backend, edition: EditionRow) -> None:
    """Move the edition to a new cache space, because its flyers or members are changing."""
    backend.cache.drop(edition.cache_space)
    edition.revision += 1


def version_codes(flyers: Mapping[int, Iterable[Hashable]]) -> dict[int, str]:
    """Groups with the same items share a print version, which is named after the lowest of them."""
    first: dict[frozenset[Hashable], int] = {}
    return {group: f"V{first.setdefault(frozenset(flyers[group]), group):02}" for group in sorted(flyers)}


def no_edition_yet(name: str) -> NotFound:
    return NotFound(f"Campaign {name!r} has no edition yet. POST to its /editions to build one.")


def find_edition(session: Session, name: str, number: int | None, *, lock: bool = False) -> EditionRow:
    """The campaign's edition of that number, or else its live one. `lock` takes the dataset's lock first."""
    campaign = (find_locked if lock else find)(session, CampaignRow, name)
    which = EditionRow.id == campaign.live_edition_id if number is None else EditionRow.number == number
    edition = session.scalar(select(EditionRow).filter_by(campaign_id=campaign.id).where(which))
    if edition is None and number is None:
        raise no_edition_yet(name)
    if edition is None:
        raise NotFound(f"Campaign {name!r} has no edition {number}, or it has been pruned.")
    return edition


def is_live_locked(session: Session, campaign: CampaignRow) -> bool:
    return bool(session.scalar(select(EditionRow.locked).filter_by(id=campaign.live_edition_id)))


def require_unlocked(edition: EditionRow, change: str) -> None:
    if edition.locked:
        raise Conflict(f"Edition {edition.number} is locked. Unlock it to {change}.")


def _show(row: EditionRow) -> Edition:
    return Edition(
        **row.summary,
        edition=row.number,
        live=row.id == row.campaign.live_edition_id,
        locked=row.locked,
        fallback_group=row.fallback_group,
        sold_out=row.sold_out,
        dataset_revision=row.dataset_revision,
        created_at=row.created_at,
        exported_at=row.exported_at,
    )


def list_editions(backend: Backend, name: str, paging: Paging) -> Page[Edition]:
    with backend.db.read() as session:
        query = select(EditionRow).filter_by(campaign_id=find(session, CampaignRow, name).id).where(IS_COMPLETE)
        return paging.of_query(session, query.order_by(EditionRow.number.desc()), _show)


def get_edition(backend: Backend, name: str, number: int | None) -> EditionReport:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        flyers = session.scalars(flyers_of(edition)).all()
    report = EditionReport(
        **dict(_show(edition)), settings=settings_of(edition), profiles=list(map(profile_of, flyers))
    )
    for each in report.reach:  # swaps and suppressions change it
        each.pieces = sum(flyer.print_run for flyer in flyers if normal_id(each.item) in map(normal_id, flyer.item_ids))
    dataset, pieces = edition.campaign.dataset, sum(flyer.print_run for flyer in flyers)
    if report.spend_noise and pieces:
        costs, versions = settings_of(edition.campaign).costs, len({flyer.version for flyer in flyers})
        money = PriceList(dataset.currency, dataset.locale)
        report.control_group = control_group(report.spend_noise, pieces, versions, costs, money)
    return report


def set_locked(backend: Backend, name: str, number: int, locked: bool) -> EditionReport:
    """Locking keeps the titles, prices, wording, layout, pictures, names and addresses as they are now."""
    with backend.db.write() as session:
        edition = find_edition(session, name, number, lock=True)
        if locked and not edition.locked:
            present = settings_of(edition.campaign).model_dump(mode="json", include=set(PRINT_FIELDS))
            edition.settings, edition.locked_at = edition.settings | present, edition.campaign.dataset.revision
            freeze_pictures(session, edition)
            for flyer in session.scalars(flyers_of(edition)).all():
                flyer.items = present_items(backend, session, edition, flyer.items)
        elif not locked:
            edition.locked_at = None
            unfreeze_pictures(session, edition)
        edition.locked = locked
        raise_edition_revision(backend, edition)
    return get_edition(backend, name, number)


def make_live(backend: Backend, name: str, number: int) -> EditionReport:
    with backend.db.write() as session:
        edition = find_edition(session, name, number, lock=True)
        campaign = edition.campaign
        if edition.id != campaign.live_edition_id:
            if is_live_locked(session, campaign):
                raise Conflict("The live edition is locked. Unlock it first.")
            if gone := sorted(printed_items(session, edition).keys() & campaign.sold_out):
                raise Conflict(
                    f"Edition {number} holds {gone[0]!r}, which is sold out. Swap it out there, or release it."
                )
            go_live(session, edition)
    return get_edition(backend, name, number)


def go_live(session: Session, edition: EditionRow) -> None:
    edition.campaign.live_edition_id = edition.id
    announce(session, "edition.live", {"campaign": edition.campaign.name, "edition": edition.number})
