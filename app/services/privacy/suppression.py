"""The suppression list: customers who get no flyer and inform no model."""

from collections.abc import Sequence

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, select, update
from sqlalchemy.orm import Session

from app.errors import NotFound
from app.services.common import journal
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked, raise_revision
from app.services.datasets.datasets import customers_with_rows
from app.services.datasets.ids import assign_keys, find_customer
from app.services.editions.editions import editions_of, raise_edition_revision
from app.services.editions.members import change_print_runs
from app.storage.backend import Backend
from app.storage.bulk import chunks
from app.storage.tables import CustomerRow, DatasetRow


class Suppressed(BaseModel):
    added: int = Field(description="How many were not on the list before.")
    unmatched: list[str] = Field(description="The ids that match no customer. They are listed too, in case they come.")


def with_aliases(keys: Sequence[int]) -> ColumnElement[bool]:
    return CustomerRow.key.in_(keys) | CustomerRow.same_as.in_(keys)


def suppress(backend: Backend, name: str, users: list[str]) -> Suppressed:
    with backend.db.write() as session:
        dataset = find_locked(session, DatasetRow, name)
        keys = dict(zip(users, assign_keys(session, CustomerRow, dataset, users, keep_erased=True), strict=True))
        added = set_suppressed(backend, session, dataset, list(keys.values()), True)
        journal.record(session, "suppress", dataset, added)
    journal.save(backend)
    with backend.db.read() as session:
        known = customers_with_rows(session, dataset, list(keys.values()))
    return Suppressed(added=len(added), unmatched=[user for user, key in keys.items() if key not in known])


def set_suppressed(
    backend: Backend, session: Session, dataset: DatasetRow, keys: Sequence[int], suppressed: bool
) -> list[bytes]:
    """Returns the digests of the customers for whom this is a change."""
    change = update(CustomerRow).values(suppressed_at=dataset.revision + 1 if suppressed else None)
    change = change.where(CustomerRow.suppressed_at.is_(None) == suppressed)
    editions, digests = editions_of(session, dataset), list[bytes]()
    for some in chunks(keys):
        changed = session.scalars(change.where(with_aliases(some)).returning(CustomerRow)).all()
        for edition in editions:
            change_print_runs(session, edition, [each.key for each in changed], -1 if suppressed else 1)
        digests += [each.digest for each in changed if each.same_as is None]
    if digests:
        raise_revision(dataset, rewritten=not suppressed)
        for edition in editions:
            raise_edition_revision(backend, edition)
    return digests


def lift_suppression(backend: Backend, name: str, user: str) -> None:
    with backend.db.write() as session:
        dataset = find_locked(session, DatasetRow, name)
        customer = find_customer(session, dataset, user)
        if customer is None or customer.suppressed_at is None:
            raise NotFound("This customer is not on the suppression list.")
        journal.record(session, "lift", dataset, set_suppressed(backend, session, dataset, [customer.key], False))
    journal.save(backend)


def list_suppressed(backend: Backend, name: str, paging: Paging) -> Page[str]:
    """Erased customers are suppressed too, but have no id to list."""
    with backend.db.read() as session:
        query = select(CustomerRow.id).filter_by(dataset_id=find(session, DatasetRow, name).id, same_as=None)
        query = query.where(CustomerRow.id.is_not(None), CustomerRow.suppressed_at.is_not(None))
        return paging.of_query(session, query.order_by(CustomerRow.key), str)
