"""Answers from a classifier's stored model."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from cachetools import LRUCache
from cachetools import cached as remembered
from pydantic import BaseModel, Field
from sqlalchemy import Connection, func, select

from app.engine.plan import UNKNOWN
from app.engine.types import Floats, Ints
from app.errors import BadInput, Conflict, NotFound, Unavailable
from app.services.classifiers.classifiers import FOLDER, find_trained
from app.services.common.records import by_id
from app.services.datasets import rows
from app.services.datasets.datasets import OWNERS
from app.services.datasets.ids import digest, find_numbers, read_names
from app.services.datasets.rows import View
from app.services.jobs import jobs
from app.services.privacy.suppression import find_customer
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.database import Record
from app.storage.tables import datasets, imports, items

if TYPE_CHECKING:
    from app.engine.classify.model import Model

REFIT_WAIT_SECONDS = 10
READER_TOP = 20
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


class _Index:
    """Where database numbers stand in a list of them."""

    def __init__(self, numbers: Ints) -> None:
        self._places = np.append(np.argsort(numbers), UNKNOWN)
        self._sorted = np.append(np.sort(numbers), np.iinfo(np.int32).max)

    def __len__(self) -> int:
        return len(self._places) - 1

    def places(self, numbers: Ints) -> Ints:
        at = np.searchsorted(self._sorted, numbers)
        return np.where(self._sorted[at] == numbers, self._places[at], UNKNOWN)


@dataclass(frozen=True)
class _Served:
    classifier: Record
    dataset: Record
    model: "Model"
    known: dict[str, _Index]  # the users and items of the collaborative features


def classify(backend: Backend, name: str, asked: list[dict[str, Cell]]) -> bytes:
    """Classifications, as JSON. A row's own values win over the stored attributes of its `user` and `item`."""
    served = _serve(backend, name)
    columns = {key for row in asked for key in row}
    given = {key: pl.Series(key, [_text(row.get(key)) for row in asked], pl.String) for key in columns}
    usable = {*served.classifier.trained["sources"], "user", "item"}
    if asked and not columns & usable:
        raise BadInput(f"The rows have none of the columns that the model knows: {', '.join(sorted(usable))}.")
    with backend.db.read() as connection:
        numbers = {
            table: find_numbers(connection, owners, served.dataset, given.get(table[:-1], [None] * len(asked)))
            for table, owners in OWNERS.items()
        }
        probabilities = _probabilities(backend, connection, served, numbers, given)
    return b'{"version":%d,"predictions":%s}' % (
        served.classifier.version,
        _table(served, probabilities).write_json().encode(),
    )


def top_items(backend: Backend, name: str, user: str, count: int, wanted: str | None, *, admin: bool = True) -> bytes:
    """TopItems, as JSON: the best items that the user has not rated or bought.

    What a long list lacks is what they rated, so a reader's is short. To a reader, a suppressed customer is unknown.
    """
    served = _serve(backend, name)
    if not served.known:
        raise BadInput("Only a classifier of the interactions table can rank items for a user.")
    if wanted not in served.model.classes and (wanted is not None or served.model.class_values is None):
        raise BadInput(f"Set `class` to the class whose chance ranks the items: {', '.join(served.model.classes)}.")
    with backend.db.read() as connection:
        customer = find_customer(connection, served.dataset, user)
        if customer and customer.suppressed_at is not None:
            if admin:
                raise NotFound("This customer is on the suppression list.")
            customer = None
        if not admin:
            count = min(count, READER_TOP, max(1, len(served.known["items"]) // 2))
        key = repr((customer and digest(served.dataset, user), served.dataset.revision, count, wanted)).encode()
        rank = partial(_rank, backend, connection, served, customer, count, wanted)
        return cached_one(backend.cache, served.classifier.model_uid, key, rank)


def _rank(
    backend: Backend, connection: Connection, served: _Served, customer: Record | None, count: int, wanted: str | None
) -> bytes:
    view = View(served.dataset, served.dataset.revision)
    catalogue = read_names(connection, items, served.dataset.id).sort("name")
    listed, _ = _attributes(backend, connection, served, "items")
    numbers = catalogue["id"].to_numpy()
    catalogue = catalogue.filter(
        (served.known["items"].places(numbers) != UNKNOWN) | (listed.places(numbers) != UNKNOWN)
    )
    if customer:
        (own,) = rows.read_interactions(backend.db, view, customer_id=customer.id)
        catalogue = catalogue.join(own, left_on="id", right_on="item_id", how="anti", maintain_order="left")
    user = np.array([customer.id if customer else UNKNOWN])
    pairs = {"users": user.repeat(catalogue.height), "items": catalogue["id"].to_numpy()}
    probabilities = _probabilities(backend, connection, served, pairs, {})
    model = served.model
    scores = model.ranking_scores(probabilities) if wanted is None else probabilities[:, model.classes.index(wanted)]
    best = np.argsort(-scores, kind="stable")[:count]
    ranked = _table(served, probabilities[best]).with_columns(item=catalogue["name"][best], score=scores[best])
    fallback = served.known["users"].places(user)[0] == UNKNOWN
    top = {"version": served.classifier.version, "fallback": bool(fallback), "items": ranked.to_dicts()}
    return TopItems.model_validate(top).model_dump_json(by_alias=True).encode()


def _text(cell: Cell) -> str | None:
    return str(cell).lower() if isinstance(cell, bool) else None if cell is None else str(cell)


def _probabilities(
    backend: Backend, connection: Connection, served: _Served, numbers: dict[str, Ints], given: dict[str, pl.Series]
) -> Floats:
    sources = served.classifier.trained["sources"]
    stored: dict[str, pl.Series] = {}
    for table in numbers.keys() & {table for table, _ in sources.values()}:
        index, attributes = _attributes(backend, connection, served, table)
        found = attributes[index.places(numbers[table])] if attributes.width else attributes
        stored |= {
            name: found[column] for name, (source, column) in sources.items() if source == table and column in found
        }
    merged = {name: given[name].fill_null(stored[name]) for name in given.keys() & stored.keys()}
    pairs = {table: index.places(numbers[table]) for table, index in served.known.items()}
    frame = pl.DataFrame(stored | given | merged or None, height=len(numbers["users"]))
    return served.model.predict(frame, **pairs).probabilities


def _table(served: _Served, probabilities: Floats) -> pl.DataFrame:
    classes = served.model.classes
    chances = pl.DataFrame(dict(zip(classes, probabilities.T, strict=True)))
    return pl.DataFrame(
        {"class": pl.Series(classes).gather(probabilities.argmax(axis=1)), "probabilities": chances.to_struct()}
    )


def _attributes(backend: Backend, connection: Connection, served: _Served, table: str) -> tuple[_Index, pl.DataFrame]:
    """The table as it is today, with a last row of nulls for UNKNOWN. It is read again only when it has changed."""
    view = View(served.dataset, served.dataset.revision, table)
    changed = select(func.max(imports.c.shown_at), func.count())
    stamp = connection.execute(changed.where(view.condition)).one()
    return _read_attributes(backend, view, (*stamp, served.dataset.rewritten_at))


@remembered(
    LRUCache(8), key=lambda backend, view, stamp: (view.dataset.salt, view.table_name, stamp), lock=threading.Lock()
)
def _read_attributes(backend: Backend, view: View, stamp: object) -> tuple[_Index, pl.DataFrame]:
    owners, values = rows.read_attributes(backend.db, view)
    return _Index(owners.to_numpy()), pl.DataFrame(
        {name: each.extend_constant(None, 1) for name, each in values.items()}
    ).rechunk()


def _serve(backend: Backend, name: str) -> _Served:
    """If the model is gone or stale, a worker refits it, and the request waits a little for that."""
    if served := _stored(backend, name):
        return served
    with backend.db.write() as connection:
        job = jobs.enqueue(connection, "refit", find_trained(connection, name).dataset_id, name, {}, join_running=True)
    job = jobs.wait_for(backend, jobs.submit(backend, job), REFIT_WAIT_SECONDS)
    if job.error:
        raise Conflict(f"The model had to be refitted, and that failed: {job.error}")
    if served := _stored(backend, name):
        return served
    raise Unavailable("The model is being refitted, after an erasure or an upgrade.")


def _stored(backend: Backend, name: str) -> _Served | None:
    with backend.db.read() as connection:
        classifier = find_trained(connection, name)
        dataset = by_id(connection, datasets, classifier.dataset_id)
    model = classifier.model_uid and _load(backend, classifier.model_uid)
    return _Served(classifier, dataset, *model) if model else None


@remembered(LRUCache(8), lock=threading.Lock())
def _load(backend: Backend, uid: str) -> tuple["Model", dict[str, _Index]] | None:
    from app.engine.classify.model import StaleModel, load

    try:
        with backend.files.read(f"{FOLDER}/{uid}/model.npz") as file:
            model = load(file.read())
        return model, {
            table: _Index(numbers)
            for table, numbers in backend.files.read_arrays(f"{FOLDER}/{uid}/numbers.npz").items()
        }
    except (StaleModel, FileNotFoundError):
        return None
