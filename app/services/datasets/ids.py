"""Customers' and items' ids, and the keys that stand for them in interactions, attributes and members."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl
from sqlalchemy import ColumnElement, Row, func, select, update
from sqlalchemy.orm import Session

from app.engine.plan import UNKNOWN
from app.engine.types import Ints
from app.storage.bulk import chunks, insert_frame, read_frame, read_in_pages
from app.storage.database import upsert
from app.storage.tables import CustomerRow, DatasetRow, IdRow, ItemRow

ID_ROWS: dict[str, type[IdRow]] = {"users": CustomerRow, "items": ItemRow}  # by table of attributes
OWNERS = {"users": "users", "items": "items", "offers": "items"}  # whose ids each table has
_BLANK = r"[\s\u200b-\u200f\u202a-\u202e\u2060\ufeff]+"  # spaces, and the invisible marks that pasting leaves
_BLANK_ENDS = re.compile(f"^{_BLANK}|{_BLANK}$")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")


def _trimmed(id: str) -> str:
    return (id.strip() if id.isascii() else unicodedata.normalize("NFC", _BLANK_ENDS.sub("", id))) or id


def normal_id(id: str) -> str:
    """The form in which ids are compared: no blanks around it, and an e-mail address in lower case."""
    id = _trimmed(id)
    return id.lower() if "@" in id and _EMAIL.fullmatch(id) else id


def digest(dataset: DatasetRow, id: str) -> bytes:
    """What an id is looked up by, wherever it comes in."""
    return literal_digest(dataset, normal_id(id))


def literal_digest(dataset: DatasetRow, id: str) -> bytes:
    """A customer who was erased under schema 0001 is known only by the digest of the id as it was spelt."""
    return hashlib.blake2s(dataset.salt + id.encode(), digest_size=16).digest()


def is_mentioned(id: str, text: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(normal_id(id))}(?!\w)", text, re.IGNORECASE))


def assign_keys(
    session: Session, model: type[IdRow], dataset: DatasetRow, ids: Sequence[str], *, keep_erased: bool = False
) -> list[int]:
    """The key of each id. A new id is stored as it is first spelt. The caller holds the dataset's lock."""
    digests = [digest(dataset, id) for id in ids]
    spellings = dict(zip(reversed(digests), reversed(ids), strict=True))
    _update_literal_digests(session, model, dataset, spellings)
    found = _rows(session, model, dataset, list(spellings))
    # An erased customer stays suppressed. With `keep_erased`, their id is not stored again.
    for erased in (row for row in found if row.id is None and not keep_erased):
        session.execute(update(model).filter_by(key=erased.key).values(id=_trimmed(spellings[erased.digest])))
    keys = {row.digest: row.key for row in found}
    if new := [each for each in dict.fromkeys(digests) if each not in keys]:
        last = session.scalar(select(func.max(model.key))) or 0
        rows = pl.DataFrame({"digest": new, "id": [_trimmed(spellings[each]) for each in new]})
        insert_frame(session, model.__table__, rows.with_columns(dataset_id=dataset.id))
        added = read_frame(session, select(model.key, model.dataset_id).where(model.key > last))
        keys |= zip(new, added.filter(dataset_id=dataset.id)["key"].sort(), strict=True)
    return [keys[each] for each in digests]


def keys_of_digests(session: Session, dataset: DatasetRow, digests: list[bytes]) -> list[int]:
    """The keys of these customers. One who is new gets a row with no id."""
    rows = [{"dataset_id": dataset.id, "digest": each} for each in digests]
    session.execute(upsert(session, CustomerRow).on_conflict_do_nothing(), rows)
    return list(_keys(session, CustomerRow, dataset, digests).values())


def _update_literal_digests(session: Session, model: type[IdRow], dataset: DatasetRow, new: dict[bytes, str]) -> None:
    normal = {literal_digest(dataset, id): each for each, id in new.items() if id != normal_id(id)}
    for literal, key in _keys(session, model, dataset, list(normal), model.id.is_(None)).items():
        if not _keys(session, model, dataset, [normal[literal]]):
            session.execute(update(model).filter_by(key=key).values(digest=normal[literal]))


def _keys(
    session: Session, model: type[IdRow], dataset: DatasetRow, digests: list[bytes], *conditions: ColumnElement[bool]
) -> dict[bytes, int]:
    return {row.digest: row.key for row in _rows(session, model, dataset, digests, *conditions)}


def _rows(
    session: Session, model: type[IdRow], dataset: DatasetRow, digests: list[bytes], *conditions: ColumnElement[bool]
) -> list[Row[bytes, int, str | None]]:
    known = select(model.digest, model.key, model.id).where(model.dataset_id == dataset.id, *conditions)
    return [row for some in chunks(digests) for row in session.execute(known.where(model.digest.in_(some)))]


def find_keys(session: Session, model: type[IdRow], dataset: DatasetRow, ids: Iterable[str | None]) -> Ints:
    """The key of each id, or UNKNOWN where it is missing, new or suppressed."""
    ids = list(ids)
    digests = {id: digest(dataset, id) for id in set(ids) if id is not None}
    usable = [CustomerRow.suppressed_at.is_(None)] if model is CustomerRow else []
    keys = _keys(session, model, dataset, list(digests.values()), *usable)
    return np.array([UNKNOWN if id is None else keys.get(digests[id], UNKNOWN) for id in ids], np.int32)


def find_customer(session: Session, dataset: DatasetRow, id: str) -> CustomerRow | None:
    for each in dict.fromkeys([digest(dataset, id), literal_digest(dataset, id)]):
        if customer := session.scalar(select(CustomerRow).filter_by(dataset_id=dataset.id, digest=each)):
            return customer
    return None


def erased_since(session: Session, dataset: DatasetRow, revision: int) -> Sequence[CustomerRow]:
    """The customers whom a job that read `revision` must leave out of what it publishes."""
    if dataset.rewritten_at <= revision:
        return []
    erased = select(CustomerRow).filter_by(dataset_id=dataset.id).where(CustomerRow.erased_at > revision)
    return session.scalars(erased).all()


def read_ids(session: Session, model: type[IdRow], dataset: DatasetRow) -> pl.DataFrame:
    """Columns `key` and `id`, and for customers `suppressed_at` and `same_as`."""
    columns = [column for column in model.__table__.c if column.name in ("key", "id", "suppressed_at", "same_as")]
    query = select(*columns).where(model.dataset_id == dataset.id, model.id.is_not(None))
    return read_in_pages(session, query, model.key)
