"""Erase customers from everything that is stored. A salted digest of each id stays, and keeps them suppressed."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from app.errors import NotFound
from app.services.campaigns import campaigns
from app.services.classifiers import classifiers
from app.services.common import journal
from app.services.common.rows import by_id, find_locked, lock_dataset, raise_revision
from app.services.datasets import attributes, imports, interactions
from app.services.datasets.ids import assign_keys, find_customer, is_mentioned
from app.services.editions.editions import editions_of
from app.services.editions.members import forget_members
from app.services.editions.retention import prune_editions
from app.services.jobs import jobs, parts
from app.services.privacy.suppression import set_suppressed, with_aliases
from app.storage.backend import Backend
from app.storage.tables import CustomerRow, DatasetRow, EditionRow


def erase_customer(backend: Backend, name: str, user: str) -> None:
    """The id is deleted last, so an erasure that is cut short can be sent again.

    An unknown id is erased too, since its only row may be in a failed import or in a file that is still to come.
    """
    with backend.db.write() as session:
        dataset = find_locked(session, DatasetRow, name)
        imports.require_no_import(session, dataset)
        customer = find_customer(session, dataset, user)
        quoted = any(is_mentioned(user, job.error or "") for job in jobs.failed_jobs(session, dataset))
        known = quoted or bool(customer and customer.id)
        keys = assign_keys(session, CustomerRow, dataset, [user])
        journal.record(session, "erase", dataset, begin_erasure(backend, session, dataset, keys))
    journal.save(backend)
    finish_erasure(backend, dataset, keys)
    jobs.dispatch(backend)
    if not known:
        raise NotFound(f"Dataset {name!r} has no such customer. The id is suppressed, in case an import brings it.")


def begin_erasure(backend: Backend, session: Session, dataset: DatasetRow, keys: Sequence[int]) -> list[bytes]:
    """Suppress the customers, and remove them from rules, reports, classifiers and errors. Returns their digests.

    A job that is running goes on. It finds `erased_at` when it publishes, and leaves them out itself.
    """
    set_suppressed(backend, session, dataset, keys, True)
    marked = update(CustomerRow).values(erased_at=raise_revision(dataset, rewritten=True)).where(with_aliases(keys))
    erased = session.scalars(marked.returning(CustomerRow)).all()
    digests = [customer.digest for customer in erased if customer.same_as is None]
    campaigns.forget_customers(session, dataset, set(digests))
    imports.forget_customers(backend, session, dataset, [customer.id for customer in erased if customer.id])
    classifiers.forget_customers(backend, session, dataset, keys)
    jobs.withhold_errors(session, dataset)
    return digests


def finish_erasure(backend: Backend, dataset: DatasetRow, keys: Sequence[int]) -> None:
    prune_editions(backend)  # half-written and retired ones
    classifiers.FOLDER.prune(backend)
    parts.prune_parts(backend)
    with backend.db.read() as session:
        erased = session.scalars(select(CustomerRow).where(with_aliases(keys))).all()
        editions = editions_of(session, dataset)
    for edition in editions:
        with backend.db.write() as session, suppress(NotFound):
            lock_dataset(session, dataset.id)  # or two erasures would each write back the other's customer
            forget_members(backend, session, by_id(session, EditionRow, edition.id), erased)
    with backend.db.write() as session:
        raise_revision(dataset := lock_dataset(session, dataset.id))
        for table in (interactions, attributes):
            table.delete_customers(session, dataset, [customer.key for customer in erased])
        session.execute(delete(CustomerRow).where(CustomerRow.same_as.in_(keys)))
        session.execute(update(CustomerRow).where(CustomerRow.key.in_(keys)).values(id=None))
    backend.db.drop_old_pages()
