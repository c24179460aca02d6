"""Customers' and items' ids, and the numbers that stand for them everywhere else."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from sqlalchemy import ColumnElement, Connection, Table, select, update

from app.engine.plan import UNKNOWN
from app.engine.types import Ints
from app.storage.bulk import chunks, read_frame
from app.storage.database import Record, upsert
from app.storage.tables import customers

_BLANK = r"[\s\u200b-\u200f\u202a-\u202e\u2060\ufeff]+"  # spaces, and the invisible marks that pasting leaves
_BLANK_ENDS = re.compile(f"^{_BLANK}|{_BLANK}$")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")


def _trimmed(name: str) -> str:
    return (name.strip() if name.isascii() else unicodedata.normalize("NFC", _BLANK_ENDS.sub("", name))) or name


def normal_id(name: str) -> str:
    """The form in which ids are compared: no blanks around it, and an e-mail address in lower case."""
    name = _trimmed(name)
    return name.lower() if "@" in name and _EMAIL.fullmatch(name) else name


def digest(dataset: Record, name: str) -> bytes:
    """Every id is found by this, however it comes in."""
    return literal_digest(dataset, normal_id(name))


def literal_digest(dataset: Record, name: str) -> bytes:
    """A customer who was erased under schema 0001 is known only by the digest of the id as it was spelt."""
    return hashlib.blake2s(dataset.salt + name.encode(), digest_size=16).digest()


def number_all(connection: Connection, table: Table, dataset: Record, names: Sequence[str]) -> list[int]:
    """The number of each id. A new one is stored as it is first spelt. The caller holds the dataset's lock."""
    digests = [digest(dataset, name) for name in names]
    numbers = _numbers(connection, table, dataset, digests, table.c.name.is_not(None))
    new = {key: name for key, name in zip(digests[::-1], names[::-1], strict=True) if key not in numbers}
    if new:
        _respell_erased(connection, table, dataset, new)
        insert = upsert(connection, table)
        # A conflict is an erased customer, who stays suppressed.
        named = insert.on_conflict_do_update(
            index_elements=["dataset_id", "digest"], set_={"name": insert.excluded.name}
        )
        rows = [
            {"dataset_id": dataset.id, "digest": key, "name": _trimmed(new[key])}
            for key in dict.fromkeys(digests)
            if key in new
        ]
        numbers |= {row.digest: row.id for row in connection.execute(named.returning(table.c.digest, table.c.id), rows)}
    return [numbers[key] for key in digests]


def number_digests(connection: Connection, dataset: Record, digests: list[bytes]) -> list[int]:
    """The numbers of these customers. One who is new gets a row with no id."""
    rows = [{"dataset_id": dataset.id, "digest": each} for each in digests]
    connection.execute(upsert(connection, customers).on_conflict_do_nothing(), rows)
    return list(_numbers(connection, customers, dataset, digests).values())


def _respell_erased(connection: Connection, table: Table, dataset: Record, new: dict[bytes, str]) -> None:
    normal = {literal_digest(dataset, name): key for key, name in new.items() if name != normal_id(name)}
    for literal, number in _numbers(connection, table, dataset, list(normal), table.c.name.is_(None)).items():
        if not _numbers(connection, table, dataset, [normal[literal]]):
            connection.execute(update(table).where(table.c.id == number).values(digest=normal[literal]))


def _numbers(
    connection: Connection, table: Table, dataset: Record, digests: list[bytes], *conditions: ColumnElement[bool]
) -> dict[bytes, int]:
    known = select(table.c.digest, table.c.id).where(table.c.dataset_id == dataset.id, *conditions)
    return {
        row.digest: row.id
        for some in chunks(digests)
        for row in connection.execute(known.where(table.c.digest.in_(some)))
    }


def find_numbers(connection: Connection, table: Table, dataset: Record, names: Iterable[str | None]) -> Ints:
    """The number of each id, or UNKNOWN where it is missing, new or suppressed."""
    names = list(names)
    digests = {name: digest(dataset, name) for name in set(names) if name is not None}
    usable = [table.c.suppressed_at.is_(None)] if "suppressed_at" in table.c else []
    numbers = _numbers(connection, table, dataset, list(digests.values()), *usable)
    return np.array([UNKNOWN if name is None else numbers.get(digests[name], UNKNOWN) for name in names], np.int32)


def read_names(connection: Connection, table: Table, dataset_id: int) -> pl.DataFrame:
    """Columns `id` and `name`, and for customers `suppressed_at`."""
    columns = [column for column in table.c if column.name in ("id", "name", "suppressed_at")]
    return read_frame(connection, select(*columns).where(table.c.dataset_id == dataset_id, table.c.name.is_not(None)))
