"""The suppression list: customers who get no flyer and inform no model."""

from collections.abc import Sequence

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Connection, select, update

from app.errors import NotFound
from app.services.common import journal
from app.services.common.records import Page, Paging, find, find_locked, page_of, raise_revision
from app.services.datasets import rows
from app.services.datasets.ids import digest, literal_digest, number_all
from app.services.editions.editions import change_print_runs, editions_of, revise
from app.storage.backend import Backend
from app.storage.bulk import chunks
from app.storage.database import Record
from app.storage.tables import customers, datasets


class Suppressed(BaseModel):
    added: int = Field(description="How many were not on the list before.")
    unmatched: list[str] = Field(description="The ids that match no customer. They are listed too, in case they come.")


def find_customer(connection: Connection, dataset: Record, user: str) -> Record | None:
    ours = select(customers).where(customers.c.dataset_id == dataset.id)
    for key in dict.fromkeys([digest(dataset, user), literal_digest(dataset, user)]):
        if customer := connection.execute(ours.where(customers.c.digest == key)).first():
            return customer
    return None


def with_aliases(numbers: Sequence[int]) -> ColumnElement[bool]:
    return customers.c.id.in_(numbers) | customers.c.same_as.in_(numbers)


def suppress(backend: Backend, name: str, users: list[str]) -> Suppressed:
    with backend.db.write() as connection:
        dataset = find_locked(connection, datasets, name)
        numbers = dict(zip(users, number_all(connection, customers, dataset, users), strict=True))
        added = mark_suppressed(backend, connection, dataset, list(numbers.values()))
        journal.record(connection, "suppress", dataset, added)
    journal.save(backend)
    with backend.db.read() as connection:
        known = rows.customers_with_rows(connection, dataset, list(numbers.values()))
    return Suppressed(added=len(added), unmatched=[user for user, number in numbers.items() if number not in known])


def mark_suppressed(backend: Backend, connection: Connection, dataset: Record, numbers: Sequence[int]) -> list[bytes]:
    """Returns the digests of those who were not suppressed before."""
    return _mark(backend, connection, dataset, numbers, suppressed=True)


def mark_lifted(backend: Backend, connection: Connection, dataset: Record, numbers: Sequence[int]) -> list[bytes]:
    return _mark(backend, connection, dataset, numbers, suppressed=False)


def _mark(
    backend: Backend, connection: Connection, dataset: Record, numbers: Sequence[int], *, suppressed: bool
) -> list[bytes]:
    mark = update(customers).values(suppressed_at=dataset.revision + 1 if suppressed else None)
    mark = mark.where(customers.c.suppressed_at.is_(None) == suppressed).returning(customers)
    digests: list[bytes] = []
    for some in chunks(numbers):
        changed = connection.execute(mark.where(with_aliases(some))).all()
        change_print_runs(connection, editions_of(dataset), [row.id for row in changed], -1 if suppressed else 1)
        digests += [row.digest for row in changed if row.same_as is None]
    if digests:
        raise_revision(connection, dataset.id, rewritten=not suppressed)
        revise(backend, connection, editions_of(dataset))
    return digests


def lift_suppression(backend: Backend, name: str, user: str) -> None:
    with backend.db.write() as connection:
        dataset = find_locked(connection, datasets, name)
        customer = find_customer(connection, dataset, user)
        if customer is None or customer.suppressed_at is None:
            raise NotFound("This customer is not on the suppression list.")
        journal.record(connection, "lift", dataset, mark_lifted(backend, connection, dataset, [customer.id]))
    journal.save(backend)


def list_suppressed(backend: Backend, name: str, paging: Paging) -> Page[str]:
    """Erased customers stay suppressed, but have no id left to list."""
    with backend.db.read() as connection:
        ours = (customers.c.dataset_id == find(connection, datasets, name).id) & customers.c.name.is_not(None)
        listed = customers.c.suppressed_at.is_not(None) & customers.c.same_as.is_(None)
        query = select(customers.c.name).where(ours, listed).order_by(customers.c.id)
        return page_of(connection, query, paging, lambda row: row.name)
