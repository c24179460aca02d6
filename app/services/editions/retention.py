"""Remove the editions that are no longer needed."""

from sqlalchemy import ColumnElement, delete, exists, func, or_, select, update

from app.services.common.rows import lock_dataset
from app.services.datasets.views import BUYERS, shown_in
from app.services.editions.editions import IS_COMPLETE
from app.services.editions.files import EditionFiles
from app.services.jobs import queue
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, EditionRow, HandoverRow, members


def retire_editions(backend: Backend) -> None:
    """Keep a campaign's newest few, and any that is live, locked, or was mailed or handed to a printer."""
    age = func.row_number().over(partition_by=EditionRow.campaign_id, order_by=EditionRow.number.desc()).label("age")
    ranked = select(EditionRow.id, age).where(IS_COMPLETE).subquery()
    spare = (
        EditionRow.id.in_(select(ranked.c.id).where(ranked.c.age > backend.settings.keep_editions))
        & ~EditionRow.locked
        & EditionRow.exported_at.is_(None)
        & ~exists().where(HandoverRow.edition_id == EditionRow.id)
        & ~exists().where(CampaignRow.live_edition_id == EditionRow.id)
    )
    with backend.db.read() as session:
        candidates = session.scalars(select(EditionRow).where(spare)).all()
    for edition in candidates:
        with backend.db.write() as session:
            lock_dataset(session, edition.campaign.dataset_id)
            session.execute(update(EditionRow).filter_by(id=edition.id).where(spare).values(number=None))


def prune_editions(backend: Backend) -> None:
    """Delete editions that were retired, lost their campaign, or were left unfinished by their job.

    Files are deleted only with their row. Those that no row names may belong to a later state of this database.
    """
    with backend.db.read() as session:
        dead = session.scalars(select(EditionRow).where(~IS_COMPLETE, ~queue.is_held(EditionRow.token))).all()
    for edition in dead:
        backend.cache.drop(edition.cache_space)
        EditionFiles(backend.files, edition).delete()
        with backend.db.write() as session:
            session.execute(delete(members).filter_by(edition_id=edition.id))
            session.execute(delete(EditionRow).filter_by(id=edition.id))


def has_locked_addresses() -> ColumnElement[bool]:
    """Selects the imports that hold the names and addresses of a locked edition, or of a handover."""
    of_campaign = EditionRow.campaign_id == CampaignRow.id
    uses = {
        EditionRow.locked_at: of_campaign,
        HandoverRow.customers_at: of_campaign & (HandoverRow.edition_id == EditionRow.id),
    }
    return or_(
        *(
            exists().where(joined, shown_in(CampaignRow.dataset_id, table, revision))
            for revision, joined in uses.items()
            for table in ("users", BUYERS)
        )
    )
