"""Customers' and items' ids, and the numbers that stand for them everywhere else."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from sqlalchemy import Connection, Table, select

from app.engine.plan import UNKNOWN
from app.engine.types import Ints
from app.storage.bulk import chunks, read_frame
from app.storage.database import Record, upsert


def digest(dataset: Record, name: str) -> bytes:
    return hashlib.blake2s(dataset.salt + name.encode(), digest_size=16).digest()


def number_all(connection: Connection, table: Table, dataset: Record, names: Sequence[str]) -> list[int]:
    """The number of each of these distinct ids, adding those that are new. The caller holds the dataset's lock."""
    digests = [digest(dataset, name) for name in names]
    numbers: dict[bytes, int] = {}
    for some in chunks(digests):
        known = select(table.c.digest, table.c.id).where(table.c.dataset_id == dataset.id, table.c.digest.in_(some))
        numbers |= {row.digest: row.id for row in connection.execute(known.where(table.c.name.is_not(None)))}
    new = [
        {"dataset_id": dataset.id, "digest": key, "name": name}
        for key, name in zip(digests, names, strict=True)
        if key not in numbers
    ]
    if new:
        insert = upsert(connection, table)
        # A conflict is an erased customer whose suppression was kept.
        named = insert.on_conflict_do_update(
            index_elements=["dataset_id", "digest"], set_={"name": insert.excluded.name}
        )
        numbers |= {row.digest: row.id for row in connection.execute(named.returning(table.c.digest, table.c.id), new)}
    return [numbers[key] for key in digests]


def find_numbers(connection: Connection, table: Table, dataset: Record, names: Iterable[str | None]) -> Ints:
    """The number of each id, or UNKNOWN where it is missing, new or suppressed."""
    names = list(names)
    by_digest = {digest(dataset, name): name for name in set(names) if name is not None}
    known = select(table.c.digest, table.c.id).where(table.c.dataset_id == dataset.id)
    usable = known.where(table.c.suppressed_at.is_(None)) if "suppressed_at" in table.c else known
    numbers: dict[str | None, int] = {
        by_digest[row.digest]: row.id
        for some in chunks(list(by_digest))
        for row in connection.execute(usable.where(table.c.digest.in_(some)))
    }
    return np.array([numbers.get(name, UNKNOWN) for name in names], np.int32)


def read_names(connection: Connection, table: Table, dataset_id: int) -> pl.DataFrame:
    """Columns `id` and `name`, and for customers `suppressed_at`."""
    columns = [column for column in table.c if column.name not in ("dataset_id", "digest")]
    return read_frame(connection, select(*columns).where(table.c.dataset_id == dataset_id, table.c.name.is_not(None)))
