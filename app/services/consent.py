"""The suppression list: customers who get no flyer and inform no model."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, select, update

from app.errors import NotFound
from app.services.editions import change_print_runs, revise
from app.services.records import Page, Paging, find, find_locked, page_of, raise_revision
from app.storage import jobs as queue
from app.storage.backend import Backend
from app.storage.bulk import chunks
from app.storage.database import Record
from app.storage.names import digest, number_all
from app.storage.tables import campaigns, customers, datasets, editions


def editions_of(dataset: Record) -> ColumnElement[bool]:
    return editions.c.campaign_id.in_(select(campaigns.c.id).where(campaigns.c.dataset_id == dataset.id))


def find_customer(connection: Connection, dataset: Record, user: str) -> Record | None:
    ours = (customers.c.dataset_id == dataset.id) & (customers.c.digest == digest(dataset, user))
    return connection.execute(select(customers).where(ours)).first()


def suppress(backend: Backend, name: str, users: list[str]) -> int:
    """Returns how many were not on the list before. An id that no import has had yet can be listed too."""
    with backend.db.write() as connection:
        dataset = find_locked(connection, datasets, name)
        numbers = number_all(connection, customers, dataset, list(dict.fromkeys(users)))
        return mark_suppressed(backend, connection, dataset, numbers)


def mark_suppressed(backend: Backend, connection: Connection, dataset: Record, numbers: Sequence[int]) -> int:
    added = 0
    for some in chunks(numbers):
        listed = update(customers).where(customers.c.id.in_(some), customers.c.suppressed_at.is_(None))
        new = connection.scalars(listed.values(suppressed_at=dataset.revision + 1).returning(customers.c.id)).all()
        change_print_runs(connection, editions_of(dataset), new, -1)
        added += len(new)
    if added:
        raise_revision(connection, dataset.id)
        revise(backend, connection, editions_of(dataset))
    return added


def lift_suppression(backend: Backend, name: str, user: str) -> None:
    with backend.db.write() as connection:
        dataset = find_locked(connection, datasets, name)
        customer = find_customer(connection, dataset, user)
        if customer is None or customer.suppressed_at is None:
            raise NotFound("This customer is not on the suppression list.")
        connection.execute(update(customers).where(customers.c.id == customer.id).values(suppressed_at=None))
        change_print_runs(connection, editions_of(dataset), [customer.id], +1)
        raise_revision(connection, dataset.id)
        revise(backend, connection, editions_of(dataset))
        queue.restart_running(connection, dataset.id)  # their revision can no longer be read as it was


def list_suppressed(backend: Backend, name: str, paging: Paging) -> Page[str]:
    """Erased customers stay suppressed, but have no id left to list."""
    with backend.db.read() as connection:
        ours = (customers.c.dataset_id == find(connection, datasets, name).id) & customers.c.name.is_not(None)
        query = select(customers.c.name).where(ours, customers.c.suppressed_at.is_not(None)).order_by(customers.c.id)
        return page_of(connection, query, paging, lambda row: row.name)
