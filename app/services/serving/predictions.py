"""What an edition's model predicts for pairs of user and item, alone and as part of their group."""

from typing import TypedDict

import numpy as np
import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import select

from app.engine.plan import UNKNOWN, HistoryModel
from app.engine.types import Floats, Ints
from app.services.common.fields import Id
from app.services.datasets.ids import digest
from app.services.datasets.interactions import Interactions
from app.services.datasets.snapshot import history_of
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import Vocabulary
from app.services.editions.editions import find_edition
from app.services.editions.files import files_of
from app.services.editions.flyers import barred_items
from app.services.serving.lookups import memberships
from app.storage.backend import Backend
from app.storage.bulk import chunks, read_ahead
from app.storage.tables import DatasetRow, FlyerRow

MAX_PAIRS = 100_000
CUSTOMERS_AT_ONCE = 4096
PREDICTED = {"ratings": "rating", "purchases": "chance"}


class Pair(TypedDict):
    user: Id
    item: Id


class Prediction(BaseModel):
    """Ratings data gives `rating` and `group_rating`; purchases give `chance` and `group_chance`."""

    user: str = Field(examples=["17"])
    item: str = Field(examples=["1193"])
    rating: float | None = Field(None, examples=[4.31])
    group_rating: float | None = Field(None, examples=[4.12])
    chance: float | None = None
    group_chance: float | None = None
    fallback: bool = Field(description="The edition knows nothing of the user, or of the item.")


class Predictions(BaseModel):
    edition: int
    predictions: list[Prediction]


def predict(backend: Backend, name: str, number: int | None, pairs: list[Pair], *, admin: bool = True) -> bytes:
    """Predictions, as JSON. A suppressed customer counts as unknown.

    For a reader key, so does anyone with no flyer, or comparing this with a lookup would show who is suppressed.
    An item that the rules keep off is unknown to a reader key too.
    """
    asked = pl.DataFrame({key: pl.Series([pair[key] for pair in pairs], dtype=pl.String) for key in ("user", "item")})
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        dataset = edition.campaign.dataset
        groups_of = select(FlyerRow.group, FlyerRow.group_index).filter_by(edition_id=edition.id)
        group_index: dict[int | None, int] = dict(session.execute(groups_of).all())
        digests = {user: digest(dataset, user) for user in asked["user"].unique()}
        placed = {
            each.digest: (UNKNOWN if each.fallback else each.user_index, group_index.get(each.group), each.key)
            for some in chunks(list(digests.values()))
            for each in memberships(session, edition, some)
            if each.suppressed_at is None and (admin or each.group is not None)
        }
    known = [(user, *placed[each]) for user, each in digests.items() if each in placed]
    indices = pl.DataFrame(
        known, {"user": pl.String, "user_index": pl.Int32, "group_index": pl.Int32, "key": pl.Int32}, orient="row"
    )
    indices = asked.join(indices, on="user", how="left", maintain_order="left")
    users, groups = (indices[column].fill_null(UNKNOWN).to_numpy() for column in ("user_index", "group_index"))
    files = files_of(backend, edition)
    items = files.items.indices(pair["item"] for pair in pairs)
    if not admin:
        items[np.isin(items, barred_items(files, edition))] = UNKNOWN
    # Without a group, or for an item that no group model has, the prediction for an unknown user is given.
    of_unknown = files.model.predict(np.full_like(users, UNKNOWN), items)
    if isinstance(files.model, HistoryModel):
        own = _from_histories(
            backend, dataset, files.model, files.items, indices["key"].set(pl.Series(users == UNKNOWN), None), items
        )
        own = np.where(users == UNKNOWN, of_unknown, own)
    else:
        own = files.model.predict(users, items)
    unmodelled = (groups == UNKNOWN) | (items == UNKNOWN)
    together = np.where(unmodelled, of_unknown, files.groups["predictions"][groups, items])
    label = PREDICTED[dataset.kind]
    answers = asked.with_columns(
        pl.Series(label, own, pl.Float32),
        pl.Series(f"group_{label}", together, pl.Float32),
        fallback=(users == UNKNOWN) | (items == UNKNOWN),
    )
    return b'{"edition":%d,"predictions":%s}' % (edition.number, answers.write_json().encode())


def _from_histories(
    backend: Backend, dataset: DatasetRow, model: HistoryModel, catalogue: Vocabulary, keys: pl.Series, items: Ints
) -> Floats:
    """Each pair's prediction, from what its customer has bought by now. It is zero where there is no key."""
    predictions = np.zeros(len(keys), np.float32)
    with backend.db.read() as session:
        stored = Interactions.of(session, TableView.current(dataset))

    def predict_for(some: pl.DataFrame) -> None:
        customers = Vocabulary(some, {})
        with backend.db.read() as session:
            history = history_of(dataset.kind, customers, catalogue, [stored.read(session, some["key"].to_list())])
        users = customers.indices_of_keys(keys)
        at = np.flatnonzero(users != UNKNOWN)
        predictions[at] = model.with_history(history).predict(users[at], items[at])

    list(read_ahead(predict_for, keys.drop_nulls().unique().sort().to_frame("key").iter_slices(CUSTOMERS_AT_ONCE)))
    return predictions
