"""What an edition's model predicts for pairs of user and item, alone and as part of their group."""

import numpy as np
import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import select
from typing_extensions import TypedDict

from app.engine.plan import UNKNOWN
from app.services.common.fields import Id
from app.services.common.records import by_id
from app.services.datasets.ids import digest
from app.services.editions.flyers import files_of, open_edition
from app.services.serving.lookups import standing
from app.storage.backend import Backend
from app.storage.bulk import chunks
from app.storage.tables import datasets, flyers

MAX_PAIRS = 100_000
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

    To a reader, so does everyone else who gets no flyer, or the two answers together would show who is suppressed.
    """
    asked = pl.DataFrame({key: pl.Series([pair[key] for pair in pairs], dtype=pl.String) for key in ("user", "item")})
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        dataset = by_id(connection, datasets, campaign.dataset_id)
        rows = select(flyers.c.label, flyers.c.position).where(flyers.c.edition_id == edition.id)
        group_of = {row.label: row.position for row in connection.execute(rows)}
        digests = {user: digest(dataset, user) for user in asked["user"].unique()}
        placed = {
            row.digest: (UNKNOWN if row.fallback else row.position, group_of.get(row.label))
            for some in chunks(list(digests.values()))
            for row in standing(connection, edition.id, dataset.id, list(some))
            if row.position is not None and row.suppressed_at is None and (admin or row.label is not None)
        }
    known = [(user, *placed[key]) for user, key in digests.items() if key in placed]
    places = pl.DataFrame(known, {"user": pl.String, "position": pl.Int32, "group": pl.Int32}, orient="row")
    places = asked.join(places, on="user", how="left", maintain_order="left")
    users, groups = places["position"].fill_null(UNKNOWN).to_numpy(), places["group"].fill_null(UNKNOWN).to_numpy()
    files = files_of(backend, edition)
    items = files.items.positions(pair["item"] for pair in pairs)
    # With no group, or for an item that no group model has, what is said of a stranger serves.
    of_stranger = files.model.predict(np.full_like(users, UNKNOWN), items)
    together = np.where(
        (groups == UNKNOWN) | (items == UNKNOWN), of_stranger, files.groups["predictions"][groups, items]
    )
    label = PREDICTED[dataset.kind]
    answers = asked.with_columns(
        pl.Series(label, files.model.predict(users, items), pl.Float32),
        pl.Series(f"group_{label}", together, pl.Float32),
        fallback=(users == UNKNOWN) | (items == UNKNOWN),
    )
    return b'{"edition":%d,"predictions":%s}' % (edition.number, answers.write_json().encode())
