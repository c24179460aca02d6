"""Answers from a classifier's stored model."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from cachetools import LRUCache
from cachetools import cached as remembered
from pydantic import BaseModel, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.engine.plan import UNKNOWN
from app.engine.types import Floats, Ints
from app.errors import BadInput, Conflict, NotFound, Unavailable
from app.services.classifiers.classifiers import FOLDER, Trained, find_trained
from app.services.common.rows import find
from app.services.datasets.attributes import listed_keys
from app.services.datasets.customers import known_columns, read_known
from app.services.datasets.ids import ID_ROWS, find_customer, find_keys, read_ids
from app.services.datasets.interactions import Interactions
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import read_attributes_of
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.tables import ClassifierRow, CustomerRow, DatasetRow, ImportRow, ItemRow
lazy from app.engine.classify.model import StaleModel, load

if TYPE_CHECKING:  # a dataclass's field would load a lazy import
    from app.engine.classify.model import Model

REFIT_WAIT_SECONDS = 10
READER_TOP = 20
LARGE_TABLE, FEW_ROWS = 50_000, 100
Cell = str | int | float | bool | None


class Classified(BaseModel):
    label: str = Field(alias="class", examples=["2"])
    probabilities: dict[str, float] = Field(examples=[{"0": 0.08, "1": 0.21, "2": 0.71}])


class Classifications(BaseModel):
    version: int
    predictions: list[Classified]


class RankedItem(Classified):
    item: str
    score: float = Field(description="The expected value of a numeric target, or the chance of the class asked for.")


class TopItems(BaseModel):
    version: int
    fallback: bool = Field(description="The model has not seen this user.")
    items: list[RankedItem]


class _KeyIndex:
    """Finds the index of each key in a list of keys."""

    def __init__(self, keys: Ints) -> None:
        self._indices = np.append(np.argsort(keys), UNKNOWN)
        self._sorted = np.append(np.sort(keys), np.iinfo(np.int32).max)

    def __len__(self) -> int:
        return len(self._indices) - 1

    def indices(self, keys: Ints) -> Ints:
        at = np.searchsorted(self._sorted, keys)
        return np.where(self._sorted[at] == keys, self._indices[at], UNKNOWN)


@dataclass(frozen=True)
class _Served:
    classifier: ClassifierRow
    trained: Trained
    model: Model
    known: dict[str, _KeyIndex]  # the users and items of the collaborative features


def classify(backend: Backend, name: str, asked: list[dict[str, Cell]]) -> bytes:
    """Classifications, as JSON. A row's own values win over the stored attributes of its `user` and `item`."""
    served = _serve(backend, name)
    columns = {key for row in asked for key in row}
    given = {key: pl.Series(key, [_text(row.get(key)) for row in asked], pl.String) for key in columns}
    given |= {
        name: given[each] for name, each in served.trained.headings.items() if each in given and name not in given
    }
    usable = {*served.trained.sources, "user", "item"}
    if asked and not given.keys() & usable:
        raise BadInput(f"The rows have none of the columns that the model knows: {', '.join(sorted(usable))}.")
    with backend.db.read() as session:
        keys = {
            table: find_keys(session, model, served.classifier.dataset, given.get(table[:-1], [None] * len(asked)))
            for table, model in ID_ROWS.items()
        }
        probabilities = _probabilities(backend, session, served, keys, given)
    predictions = _table(served, probabilities).write_json().encode()
    return b'{"version":%d,"predictions":%s}' % (served.classifier.version, predictions)


def top_items(backend: Backend, name: str, user: str, count: int, wanted: str | None, *, admin: bool = True) -> bytes:
    """TopItems, as JSON: the best items that the user has not rated or bought.

    A reader key gets a short list, since the items missing from a long one would show what the user rated.
    To a reader, a suppressed customer is unknown.
    """
    served = _serve(backend, name)
    if not served.known:
        raise BadInput("Only a classifier of the interactions table can rank items for a user.")
    if wanted not in served.model.classes and (wanted is not None or served.model.class_values is None):
        raise BadInput(f"Set `class` to the class whose chance ranks the items: {', '.join(served.model.classes)}.")
    with backend.db.read() as session:
        customer = find_customer(session, served.classifier.dataset, user)
        if customer and customer.suppressed_at is not None:
            if admin:
                raise NotFound("This customer is on the suppression list.")
            customer = None
        if not admin:
            count = min(count, READER_TOP, max(1, len(served.known["items"]) // 2))
        key = repr((customer and customer.digest, served.classifier.dataset.revision, count, wanted)).encode()
        rank = partial(_rank, backend, session, served, customer, count, wanted)
        return cached_one(backend.cache, str(served.classifier.model_uid), key, rank)


def _rank(
    backend: Backend, session: Session, served: _Served, customer: CustomerRow | None, count: int, wanted: str | None
) -> bytes:
    view = TableView.current(served.classifier.dataset)
    catalogue = read_ids(session, ItemRow, served.classifier.dataset).sort("id")
    listed, _ = _attributes(backend, session, served, "items")
    keys = catalogue["key"].to_numpy()
    catalogue = catalogue.filter((served.known["items"].indices(keys) != UNKNOWN) | (listed.indices(keys) != UNKNOWN))
    if customer:
        own = Interactions.of(session, view).read(session, [customer.key])
        catalogue = catalogue.join(own, left_on="key", right_on="item_key", how="anti", maintain_order="left")
    user = np.array([customer.key if customer else UNKNOWN])
    pairs = {"users": user.repeat(catalogue.height), "items": catalogue["key"].to_numpy()}
    probabilities = _probabilities(backend, session, served, pairs, {})
    model = served.model
    scores = model.ranking_scores(probabilities) if wanted is None else probabilities[:, model.classes.index(wanted)]
    best = np.argsort(-scores, kind="stable")[:count]
    ranked = _table(served, probabilities[best]).with_columns(item=catalogue["id"][best], score=scores[best])
    fallback = served.known["users"].indices(user)[0] == UNKNOWN
    top = {"version": served.classifier.version, "fallback": bool(fallback), "items": ranked.to_dicts()}
    return TopItems.model_validate(top).model_dump_json(by_alias=True).encode()


def _text(cell: Cell) -> str | None:
    return str(cell).lower() if isinstance(cell, bool) else None if cell is None else str(cell)


def _probabilities(
    backend: Backend, session: Session, served: _Served, keys: dict[str, Ints], given: dict[str, pl.Series]
) -> Floats:
    sources = served.trained.sources
    stored: dict[str, pl.Series] = {}
    for table in keys.keys() & {table for table, _ in sources.values()}:
        index, attributes = _attributes(backend, session, served, table, keys[table])
        found = attributes[index.indices(keys[table])] if attributes.width else attributes
        stored |= {
            name: found[column] for name, (source, column) in sources.items() if source == table and column in found
        }
    merged = {name: given[name].fill_null(stored[name]) for name in given.keys() & stored.keys()}
    pairs = {table: index.indices(keys[table]) for table, index in served.known.items()}
    frame = pl.DataFrame(stored | given | merged or None, height=len(keys["users"]))
    return served.model.predict(frame, **pairs).probabilities


def _table(served: _Served, probabilities: Floats) -> pl.DataFrame:
    classes = served.model.classes
    chances = pl.DataFrame(dict(zip(classes, probabilities.T, strict=True)))
    likeliest = pl.Series(classes).gather(probabilities.argmax(axis=1))
    return pl.DataFrame({"class": likeliest, "probabilities": chances.to_struct()})


def _attributes(
    backend: Backend, session: Session, served: _Served, table: str, wanted: Ints | None = None
) -> tuple[_KeyIndex, pl.DataFrame]:
    """The table as it is today, with a last row of nulls for UNKNOWN. It is read again only when it has changed.

    Of a large table, a few `wanted` rows are read by themselves.
    """
    view = TableView.current(served.classifier.dataset, table)
    changed = select(func.max(ImportRow.shown_at), func.count(), func.sum(ImportRow.row_count))
    stamp = session.execute(changed.where(view.condition)).one()
    if wanted is not None and (stamp[2] or 0) > LARGE_TABLE and len(few := np.unique(wanted)) <= FEW_ROWS:
        return _padded(*read_known(session, view, few.tolist(), known_columns(session, view)))
    return _read_attributes(backend, view, (*stamp, served.classifier.dataset.rewritten_at))


@remembered(
    LRUCache(8), key=lambda backend, view, stamp: (view.dataset.salt, view.table_name, stamp), lock=threading.Lock()
)
def _read_attributes(backend: Backend, view: TableView, stamp: object) -> tuple[_KeyIndex, pl.DataFrame]:
    with backend.db.read() as session:
        keys = listed_keys(session, view, read_ids(session, ID_ROWS[view.table_name], view.dataset)["key"])
    return _padded(keys, read_attributes_of(backend, view, keys))


def _padded(keys: pl.Series, values: dict[str, pl.Series]) -> tuple[_KeyIndex, pl.DataFrame]:
    padded = pl.DataFrame({name: each.extend_constant(None, 1) for name, each in values.items()})
    return _KeyIndex(keys.to_numpy()), padded.rechunk()


def _serve(backend: Backend, name: str) -> _Served:
    """If the model is gone or stale, a worker refits it, and the request waits a little for that."""
    if served := _stored(backend, name):
        return served
    with backend.db.write() as session:
        job = jobs.enqueue(session, "refit", find(session, ClassifierRow, name).dataset_id, name, {}, join_running=True)
    job = jobs.wait_for(backend, jobs.submit(backend, job), REFIT_WAIT_SECONDS)
    if job.error:
        raise Conflict(f"The model had to be refitted, and that failed: {job.error}")
    if served := _stored(backend, name):
        return served
    raise Unavailable("The model is being refitted, after an erasure or an upgrade.")


def _stored(backend: Backend, name: str) -> _Served | None:
    with backend.db.read() as session:
        classifier, trained = find_trained(session, name)
    model = classifier.model_uid and _load(backend, classifier.model_uid)
    return _Served(classifier, trained, *model) if model else None


@remembered(LRUCache(8), lock=threading.Lock())
def _load(backend: Backend, uid: str) -> tuple[Model, dict[str, _KeyIndex]] | None:
    try:
        with backend.files.read(f"{FOLDER.name}/{uid}/model.npz") as file:
            model = load(file.read())
        keys = backend.files.read_arrays(f"{FOLDER.name}/{uid}/numbers.npz")
        return model, {table: _KeyIndex(each) for table, each in keys.items()}
    except StaleModel, FileNotFoundError:
        return None


def unknown_ids(backend: Backend, dataset: str, row: Mapping[str, str]) -> list[str]:
    """Which of a row's `user` and `item` add nothing to its prediction."""
    with backend.db.read() as session:
        found, given = find(session, DatasetRow, dataset), {table[:-1]: model for table, model in ID_ROWS.items()}
        return [
            name
            for name, model in given.items()
            if name in row and find_keys(session, model, found, [row[name]])[0] == UNKNOWN
        ]


def titles_of(backend: Backend, dataset: str, ids: list[str]) -> dict[str, str]:
    """Of those of these items that have a title in the items table."""
    with backend.db.read() as session:
        row = find(session, DatasetRow, dataset)
        keys = pl.Series(find_keys(session, ItemRow, row, ids))
    titles = read_attributes_of(backend, TableView.current(row, "items"), keys, ["title"])["title"]
    return {id: title for id, title in zip(ids, titles, strict=True) if title}
