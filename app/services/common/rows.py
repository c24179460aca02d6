"""Finding and locking the rows that requests name."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.errors import NotFound
from app.storage.tables import CampaignRow, DatasetRow, EditionRow, NamedRow, NumberedRow, SubjectRow


def missing(model: type[NamedRow], name: str) -> NotFound:
    return NotFound(f"There is no {model.__tablename__.removesuffix('s')} named {name!r}.")


def find[Named: NamedRow](session: Session, model: type[Named], name: str) -> Named:
    row = session.scalar(select(model).where(model.name == name))
    if row is None:
        raise missing(model, name)
    return row


def by_id[Numbered: NumberedRow](
    session: Session, model: type[Numbered], number: int, *, lock: bool = False
) -> Numbered:
    query = select(model).where(model.id == number)
    row = session.scalar(query.with_for_update(key_share=True) if lock else query)
    if row is None:
        raise NotFound(f"The {model.__tablename__.removesuffix('s')} has been deleted.")
    return row


def lock_dataset(session: Session, dataset_id: int) -> DatasetRow:
    """Every change to a dataset, or to what was built from it, takes this lock first."""
    return by_id(session, DatasetRow, dataset_id, lock=True)


def find_locked[Named: NamedRow](session: Session, model: type[Named], name: str) -> Named:
    """A dataset, campaign or classifier, read under its dataset's lock."""
    row = find(session, model, name)
    lock_dataset(session, row.dataset_id if isinstance(row, SubjectRow) else row.id)
    return by_id(session, model, row.id)


def refresh_editions(session: Session, dataset: DatasetRow) -> None:
    """Editions show today's prices and heed today's consent, so what is cached of them must go."""
    theirs = EditionRow.campaign_id.in_(select(CampaignRow.id).filter_by(dataset_id=dataset.id))
    session.execute(update(EditionRow).where(theirs).values(revision=EditionRow.revision + 1))


def raise_revision(dataset: DatasetRow, *, rewritten: bool = False) -> int:
    """Record a change to a locked dataset. `rewritten` says that it alters how earlier revisions read."""
    dataset.revision, dataset.counts = dataset.revision + 1, None
    if rewritten:
        dataset.rewritten_at = dataset.revision
    return dataset.revision
