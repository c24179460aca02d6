"""Erase customers from everything that is stored. A salted digest of each id stays, and keeps them suppressed."""

from collections.abc import Sequence

from sqlalchemy import Connection, select, update

from app.errors import Conflict, NotFound
from app.services.admin.file_store import sweep_files
from app.services.admin.retention import sweep_editions
from app.services.campaigns import campaigns
from app.services.classifiers import classifiers
from app.services.common import journal
from app.services.common.records import find_locked, lock_dataset, raise_revision
from app.services.datasets import imports, rows
from app.services.datasets.ids import number_all
from app.services.editions.editions import editions_of, forget_members, revise
from app.services.jobs import jobs
from app.services.privacy.suppression import find_customer, mark_suppressed, with_aliases
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import customers, datasets, editions


def erase_customer(backend: Backend, name: str, user: str) -> None:
    """The id goes last, so an erasure that is cut short can be sent again."""
    with backend.db.write() as connection:
        dataset = find_locked(connection, datasets, name)
        customer = find_customer(connection, dataset, user)
        known = bool(customer and customer.name) or jobs.errors_quote(connection, dataset, user)
        if known and (waiting := imports.unfinished_import(connection, dataset)):
            raise Conflict(f"Import job {waiting} may hold the customer's rows. Wait for it, or cancel it, then erase.")
        if known:
            numbers = number_all(connection, customers, dataset, [user])
            journal.record(connection, "erase", dataset, begin_erasure(backend, connection, dataset, numbers))
        else:  # their only row may have failed an import, whose error quotes other cells than the id
            jobs.withhold_errors(connection, dataset)
    if not known:
        raise NotFound(f"Dataset {name!r} has no such customer.")
    journal.save(backend)
    finish_erasure(backend, dataset, numbers)
    jobs.dispatch(backend)


def begin_erasure(backend: Backend, connection: Connection, dataset: Record, numbers: Sequence[int]) -> list[bytes]:
    """Suppress them, and take them out of every document. Returns their digests.

    A job that is running goes on. It finds `erased_at` when it publishes, and leaves them out itself.
    """
    mark_suppressed(backend, connection, dataset, numbers)
    marked = update(customers).values(erased_at=raise_revision(connection, dataset.id, rewritten=True))
    erased = connection.execute(marked.where(with_aliases(numbers)).returning(customers)).all()
    digests = [row.digest for row in erased if row.same_as is None]
    campaigns.forget_in_rules(connection, dataset, digests)
    imports.forget_in_reports(connection, dataset, [row.name for row in erased if row.name])
    imports.drop_uploads(backend, connection, dataset)
    jobs.withhold_errors(connection, dataset)
    classifiers.drop_models(backend, connection, dataset, numbers)
    return digests


def finish_erasure(backend: Backend, dataset: Record, numbers: Sequence[int]) -> None:
    sweep_editions(backend)  # half-written and pruned ones
    sweep_files(backend)
    with backend.db.read() as connection:
        erased = connection.scalars(select(customers.c.id).where(with_aliases(numbers))).all()
        complete = connection.execute(
            select(editions).where(editions_of(dataset), editions.c.number.is_not(None))
        ).all()
    for edition in complete:
        with backend.db.write() as connection:
            lock_dataset(connection, dataset.id)  # or two erasures would each restore the other's customer
            forget_members(backend, connection, edition, erased)
    with backend.db.write() as connection:
        lock_dataset(connection, dataset.id)
        rows.delete_customers(connection, dataset, erased)
        connection.execute(customers.delete().where(customers.c.same_as.in_(numbers)))
        connection.execute(update(customers).where(customers.c.id.in_(numbers)).values(name=None))
        raise_revision(connection, dataset.id)
        revise(backend, connection, editions_of(dataset))
    backend.db.drop_old_pages()
