"""Create, read and delete campaigns."""

import hashlib
from collections.abc import Collection
from datetime import datetime
from functools import partial

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.engine.methods.registry import check_kind
from app.errors import BadInput, Conflict, Outdated
from app.formats.write.flyers import PrintSettings
from app.services.campaigns.printable import require_printable
from app.services.campaigns.selection import some
from app.services.campaigns.settings import CampaignSettings, check_consistent
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked
from app.services.datasets.customers import known_columns
from app.services.datasets.ids import digest
from app.services.datasets.views import TableView
from app.services.jobs import subjects
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, DatasetRow, EditionRow


class Campaign(CampaignSettings):
    name: str = Field(examples=["spring"])
    live_edition: int | None
    next_run_at: datetime | None


def settings_of(row: CampaignRow | EditionRow) -> CampaignSettings:
    return CampaignSettings(**row.settings)


def tag_of(settings: CampaignSettings) -> str:
    """An HTTP entity tag, which changes whenever the settings do."""
    content = settings.model_dump_json(include=set(CampaignSettings.model_fields))
    return f'"{hashlib.blake2s(content.encode(), digest_size=12).hexdigest()}"'


def _require_match(saved: CampaignSettings | None, if_match: str | None) -> None:
    # A proxy that compresses answers marks their tags as weak.
    tags = {each.strip().removeprefix("W/") for each in (if_match or "").split(",")}
    if if_match is not None and not (saved and tags & {"*", tag_of(saved)}):
        raise Outdated(
            "The campaign has been changed or deleted since you read it. Read it again, and redo your change."
        )


def put_campaign(backend: Backend, name: str, settings: CampaignSettings, if_match: str | None = None) -> Campaign:
    with backend.db.write() as session:
        dataset = subjects.dataset_named(session, settings.dataset)
        check_kind(settings.method, dataset.kind)
        columns = known_columns(session, TableView.current(dataset, "users"))  # none if they are still to be imported
        row = session.scalar(select(CampaignRow).filter_by(name=name))
        saved = settings_of(row) if row else None
        _require_match(saved, if_match)
        # A fault that is already saved, such as a column that an import dropped, blocks no other change.
        if not saved or (saved.rules, saved.flyer_size) != (settings.rules, settings.flyer_size):
            check_consistent(settings)
        usable = {*columns, *(saved.customer_attributes if saved else [])}
        if columns and (absent := [each for each in settings.customer_attributes if each not in usable]):
            raise BadInput(f"customer_attributes names {absent[0]!r}, but the customers have only {some(columns)}.")
        require_printable(backend, settings, saved.print if saved else PrintSettings(), columns)
        campaign = subjects.save(session, CampaignRow, name, dataset, settings.model_dump(mode="json"))
        campaign.revision += 1
        return _show(session, campaign)


def change_campaign(backend: Backend, name: str, **changes: object) -> Campaign:
    """The other settings stay as they are."""
    present = get_campaign(backend, name)
    kept = present.model_dump(include=set(CampaignSettings.model_fields))
    return put_campaign(backend, name, CampaignSettings.model_validate(kept | changes), tag_of(present))


def campaign_names(backend: Backend) -> list[str]:
    return subjects.list_names(backend, CampaignRow)


def _show(session: Session, row: CampaignRow) -> Campaign:
    live = session.scalar(select(EditionRow.number).filter_by(id=row.live_edition_id))
    return Campaign(**row.settings, name=row.name, live_edition=live, next_run_at=row.next_run_at)


def get_campaign(backend: Backend, name: str) -> Campaign:
    with backend.db.read() as session:
        return _show(session, find(session, CampaignRow, name))


def list_campaigns(backend: Backend, paging: Paging) -> Page[Campaign]:
    with backend.db.read() as session:
        return paging.of_query(session, select(CampaignRow).order_by(CampaignRow.name), partial(_show, session))


def delete_campaign(backend: Backend, name: str, if_match: str | None = None) -> None:
    """Its editions are left with no campaign, and pruning removes them."""
    with backend.db.write() as session:
        campaign = find_locked(session, CampaignRow, name)
        _require_match(settings_of(campaign), if_match)
        if locked := session.scalar(select(EditionRow.number).filter_by(campaign_id=campaign.id, locked=True)):
            raise Conflict(f"Edition {locked} is locked. Unlock it first.")
        subjects.remove(session, campaign)


def forget_customers(session: Session, dataset: DatasetRow, digests: Collection[bytes]) -> None:
    for campaign in session.scalars(select(CampaignRow).filter_by(dataset_id=dataset.id)).all():
        forget_in_rules(campaign, dataset, digests)


def forget_in_rules(row: CampaignRow | EditionRow, dataset: DatasetRow, digests: Collection[bytes]) -> None:
    """Take erased customers' ids out of a campaign's rules, or out of an edition's copy of them."""

    def without(ids: list[str]) -> list[str]:
        return [id for id in ids if digest(dataset, id) not in digests]

    def without_addresses(values: list[str] | None) -> list[str] | None:
        """An e-mail address can be both an id and an attribute. Any other value that equals an id does so by chance."""
        return values and [value for value in values if "@" not in value or without([value])]

    settings = settings_of(row)
    chosen, before = settings.rules.customers, settings.rules.model_copy(deep=True)
    chosen.only, chosen.exclude = chosen.only and without(chosen.only), without(chosen.exclude)
    for condition in (*chosen.where, *(each for never in settings.rules.never for each in never.customers)):
        condition.one_of, condition.none_of = map(without_addresses, (condition.one_of, condition.none_of))
    if settings.rules != before:
        row.settings = settings.model_dump(mode="json")
