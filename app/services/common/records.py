"""Finding, locking and paging the rows that requests name."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from sqlalchemy import Column, ColumnElement, Connection, Select, Table, func, select, update

from app.errors import NotFound
from app.storage.database import Record
from app.storage.tables import customers, datasets

T = TypeVar("T")


class Paging(BaseModel):
    offset: int = 0
    limit: int = 100


class Page(BaseModel, Generic[T]):
    items: list[T]
    total: int
    offset: int
    limit: int


def page_of(connection: Connection, query: Select[*tuple[Any, ...]], paging: Paging, show: Any) -> Page[Any]:
    total = connection.execute(select(func.count()).select_from(query.order_by(None).subquery())).scalar_one()
    rows = connection.execute(query.offset(paging.offset).limit(paging.limit)).all()
    return Page(items=[show(row) for row in rows], total=total, offset=paging.offset, limit=paging.limit)


def missing(table: Table, name: str) -> NotFound:
    return NotFound(f"There is no {table.name.removesuffix('s')} named {name!r}.")


def find(connection: Connection, table: Table, name: str, without: str = "") -> Record:
    columns = (column for column in table.c if column.name != without)
    row = connection.execute(select(*columns).where(table.c.name == name)).first()
    if row is None:
        raise missing(table, name)
    return row


def by_id(connection: Connection, table: Table, number: int, *, lock: bool = False) -> Record:
    query = select(table).where(table.c.id == number)
    row = connection.execute(query.with_for_update(key_share=True) if lock else query).first()
    if row is None:
        raise NotFound(f"The {table.name.removesuffix('s')} has been deleted.")
    return row


def lock_dataset(connection: Connection, dataset_id: int) -> Record:
    """Every change to a dataset, or to what was built from it, takes this lock first."""
    return by_id(connection, datasets, dataset_id, lock=True)


def find_locked(connection: Connection, table: Table, name: str) -> Record:
    """A dataset, campaign or classifier, read under its dataset's lock."""
    row = find(connection, table, name)
    lock_dataset(connection, row.id if table is datasets else row.dataset_id)
    return by_id(connection, table, row.id)


def raise_revision(connection: Connection, dataset_id: int, *, rewritten: bool = False) -> int:
    """`rewritten` says that the change alters how earlier revisions read."""
    changes = dict.fromkeys(["revision", "rewritten_at"] if rewritten else ["revision"], datasets.c.revision + 1)
    raised = update(datasets).where(datasets.c.id == dataset_id).values(**changes, counts=None)
    return connection.execute(raised.returning(datasets.c.revision)).scalar_one()


def erased_since(connection: Connection, dataset_id: int, revision: int) -> Sequence[Record]:
    """The customers that a job may have read, and must leave out of what it publishes."""
    if by_id(connection, datasets, dataset_id).rewritten_at <= revision:
        return []
    since = select(customers).where(customers.c.dataset_id == dataset_id, customers.c.erased_at > revision)
    return connection.execute(since).all()


def rewrite(
    connection: Connection, column: Column[Any], which: ColumnElement[bool], change: Callable[[Any], Any]
) -> None:
    """Put each of the column's values through `change`."""
    table = column.table
    for number, old in connection.execute(select(table.c.id, column).where(which, column.is_not(None))).all():
        if (new := change(old)) != old:
            connection.execute(update(table).where(table.c.id == number).values({column: new}))
