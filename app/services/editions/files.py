"""What an edition keeps in the file store: its copy of the catalogue, its group models, its rules and its model."""

import threading
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property

import numpy as np
from cachetools import LRUCache, cached
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.engine.methods.registry import load_model
from app.engine.plan import HistoryModel, Model, Quota
from app.engine.types import Arrays, Floats, Ints
from app.services.common.folders import Folder
from app.services.datasets.attributes import SEVERAL
from app.services.datasets.vocabulary import Vocabulary
from app.services.editions.editions import IS_COMPLETE, summary_of
from app.storage.backend import Backend
from app.storage.files import FileStore
from app.storage.tables import EditionRow, StoredItem


def _required_files(session: Session) -> dict[str, str]:
    return {
        f"{FOLDER.name}/{edition.uid}/{file}": f"edition {edition.number} of {edition.campaign.name!r}"
        for edition in session.scalars(select(EditionRow).where(IS_COMPLETE).order_by(EditionRow.id))
        for file in ("items.parquet", "quotas.json", "groups.npz", "model.npz")
    }


OLD_HISTORIES = ("histories.items", "ledger.items")  # before schema 0004 a model held them. Loading drops them
FOLDER = Folder("editions", lambda: select(EditionRow.uid), _required_files)


class EditionFiles:
    """Each file is read when it is first needed."""

    def __init__(self, store: FileStore, edition: EditionRow) -> None:
        self._store, self._folder, self._method = store, f"{FOLDER.name}/{edition.uid}", summary_of(edition).method
        self._model_path = f"{self._folder}/model.npz"

    def save(self, items: Vocabulary, groups: Arrays, quotas: Sequence[Quota], model: Model) -> None:
        with self._store.write(f"{self._folder}/items.parquet") as file:
            items.save(file)
        listed = [asdict(quota) | {"items": quota.items.tolist()} for quota in quotas]
        self._store.write_json(f"{self._folder}/quotas.json", listed)
        self._store.write_arrays(f"{self._folder}/groups.npz", groups)
        self._store.write_arrays(self._model_path, model.arrays())

    def delete(self) -> None:
        self._store.delete(self._folder)

    def forget(self, users: Ints) -> None:
        """Take these users out of the model. One that reads histories from the database has none of its own."""
        stored = self._store.read_arrays(self._model_path)
        model = load_model(self._method, stored)
        if not isinstance(model, HistoryModel) or any(len(stored.get(name, ())) for name in OLD_HISTORIES):
            self._store.write_arrays(self._model_path, model.forget(users).arrays())

    @cached_property
    def items(self) -> Vocabulary:
        with self._store.read(f"{self._folder}/items.parquet") as file:
            return Vocabulary.load(file)

    @cached_property
    def groups(self) -> Arrays:
        """`scores` and `predictions`, each (groups, items), and `weights`, what a hit on each item is worth."""
        return self._store.read_arrays(f"{self._folder}/groups.npz")

    @cached_property
    def quotas(self) -> list[Quota]:
        listed = self._store.read_json(f"{self._folder}/quotas.json")
        return [Quota(**quota | {"items": np.array(quota["items"], np.int32)}) for quota in listed]

    @cached_property
    def model(self) -> Model:
        return load_model(self._method, self._store.read_arrays(self._model_path))


@cached(LRUCache(4), key=lambda backend, edition: (backend, edition.uid), lock=threading.Lock())
def files_of(backend: Backend, edition: EditionRow) -> EditionFiles:
    """Kept in memory. An erasure may rewrite the model, but it also deletes the member who alone leads to that part."""
    return EditionFiles(backend.files, edition)


def stored_items(items: Vocabulary, indices: Ints, scores: Floats) -> list[StoredItem]:
    """The items at `indices`, as a flyer stores them. `scores` is a group's score for every item."""
    chosen = items.table[indices]
    columns = {name: values.gather(indices).to_list() for name, values in items.attributes.items()}
    return [
        {
            "item": item,
            "score": rounded(scores[index]),
            "attributes": {name: values[rank] for name, values in columns.items() if values[rank] is not None},
            "inferred": inferred.split(SEVERAL) if inferred else [],
        }
        for rank, (index, item, inferred) in enumerate(zip(indices, chosen["id"], chosen["inferred"], strict=True))
    ]


def rounded(score: float) -> float:
    return float(f"{score:.6g}")  # all that single precision holds
