"""Which flyer a customer gets. This is the busiest path, so one call answers many requests."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import Field
from sqlalchemy import Connection, bindparam, select

from app.engine.plan import UNKNOWN
from app.errors import FlyerkitError, NotFound
from app.services.common.records import by_id, missing
from app.services.datasets import rows
from app.services.datasets.ids import digest, literal_digest
from app.services.datasets.imports import BasketLine, values_of
from app.services.datasets.rows import View
from app.services.datasets.snapshot import history_of
from app.services.editions.editions import cache_space, flyers_of, no_edition_yet
from app.services.editions.flyers import Flyer, files_of, flyer_fields
from app.services.keys.keys import known, valid_readers
from app.services.serving.new_users import id_filter, meets_conditions
from app.storage.backend import Backend
from app.storage.cache import cached, cached_one
from app.storage.database import Record
from app.storage.tables import campaigns, customers, datasets, editions, flyers, members


class UserFlyer(Flyer):
    fallback: bool = Field(description="Nothing is known of this customer, so this is the best flyer for a stranger.")
    matched: bool = Field(description="The customer is newer than the edition, and was matched to one of its flyers.")


class Ask(NamedTuple):
    campaign: str
    user: str
    reader_key: str | None = None  # to be checked; None for the admin


class NeedsMatching:
    """The answer for a customer who is newer than the edition. `match_flyer` has it, and takes longer."""


Outcome = bytes | FlyerkitError | NeedsMatching

# A verdict is b"<how>:<group>", which is also the cache key of the rendered flyer, or one of the refusals.
REFUSALS = {
    b"suppressed": "This customer is on the suppression list, and gets no flyer.",
    b"no-flyer": "This customer is held out to measure the mailing's effect, and gets no flyer.",
    b"left-out": "The campaign's rules leave this customer out of the mailing.",
}
REFUSAL_TO_READERS = "This customer gets no flyer."

_LIVE = (
    select(
        campaigns.c.name,
        campaigns.c.id.label("campaign_id"),
        campaigns.c.dataset_id,
        datasets.c.salt,
        *editions.c["id", "uid", "number", "revision", "fallback_group"],
    )
    .join_from(campaigns, datasets)
    .outerjoin(editions, editions.c.id == campaigns.c.live_edition_id)
    .where(campaigns.c.name == bindparam("name"))
)
_CUSTOMERS = (
    select(*customers.c["digest", "suppressed_at"], *members.c["position", "label", "arm", "fallback"])
    .outerjoin(members, (members.c.edition_id == bindparam("edition")) & (members.c.customer_id == customers.c.id))
    .where(customers.c.dataset_id == bindparam("dataset"), customers.c.digest.in_(bindparam("digests", expanding=True)))
)


@dataclass
class _Desk:
    """Answers from the edition that was live when it opened."""

    backend: Backend
    connection: Connection
    live: Record
    admin: bool

    def serve(self, asks: list[Ask]) -> dict[Ask, Outcome]:
        verdicts = self.verdicts([ask.user for ask in asks])
        answers = self.answers({verdict for verdict in verdicts.values() if isinstance(verdict, bytes)})
        return {ask: answers[verdict] if isinstance(verdict := verdicts[ask.user], bytes) else verdict for ask in asks}

    def verdicts(self, users: list[str]) -> dict[str, bytes | NeedsMatching]:
        digests, newcomers = {user: digest(self.live, user) for user in users}, list[bytes]()
        look_up = partial(self._look_up, newcomers)
        placed = cached(self.backend.cache, cache_space(self.live), list(digests.values()), look_up)
        return {user: placed.get(key) or self._unplaced(user, key, key in newcomers) for user, key in digests.items()}

    def _unplaced(self, user: str, key: bytes, is_known: bool) -> bytes | NeedsMatching:
        if not id_filter(self.connection, self.live)(user):
            return b"left-out"
        if is_known:
            return NeedsMatching()
        literal = literal_digest(self.live, user)
        return self.fallback if literal == key else self._look_up([], [literal]).get(literal, self.fallback)

    @property
    def fallback(self) -> bytes:
        return b"fallback:%d" % self.live.fallback_group

    def _look_up(self, newcomers: list[bytes], digests: list[bytes]) -> dict[bytes, bytes]:
        verdicts = {}
        for row in standing(self.connection, self.live.id, self.live.dataset_id, digests):
            if row.suppressed_at is not None:
                verdicts[row.digest] = b"suppressed"
            elif row.position is None:
                newcomers.append(row.digest)
            elif row.label is None:
                verdicts[row.digest] = b"no-flyer" if row.arm else b"left-out"
            else:
                verdicts[row.digest] = b"%s:%d" % (b"fallback" if row.fallback else b"member", row.label)
        return verdicts

    def answers(self, verdicts: set[bytes]) -> dict[bytes, bytes | FlyerkitError]:
        rendered = cached(self.backend.cache, cache_space(self.live), list(verdicts - REFUSALS.keys()), self._render)
        return {
            verdict: rendered.get(verdict) or NotFound(REFUSALS[verdict] if self.admin else REFUSAL_TO_READERS)
            for verdict in verdicts
        }

    def _render(self, verdicts: list[bytes]) -> dict[bytes, bytes]:
        campaign = by_id(self.connection, campaigns, self.live.campaign_id)
        rendered = {}
        for verdict in verdicts:
            how, _, group = verdict.partition(b":")
            flyer = self.connection.execute(flyers_of(self.live).where(flyers.c.label == int(group))).one()
            fields = flyer_fields(campaign, self.live.number, flyer)
            answer = UserFlyer(**fields, fallback=how == b"fallback", matched=how == b"matched")
            rendered[verdict] = answer.model_dump_json().encode()
        return rendered


def standing(connection: Connection, edition_id: int, dataset_id: int, digests: list[bytes]) -> list[Record]:
    """Those of these customers that the dataset knows, with their place in the edition if they have one."""
    return list(connection.execute(_CUSTOMERS, {"edition": edition_id, "dataset": dataset_id, "digests": digests}))


def _open(backend: Backend, connection: Connection, name: str, admin: bool) -> _Desk:
    # PostgreSQL rejects a NUL, which would fail the other requests of the batch too.
    live = None if "\0" in name else connection.execute(_LIVE, {"name": name}).first()
    if live is None:
        raise missing(campaigns, name)
    if live.id is None:
        raise no_edition_yet(name)
    return _Desk(backend, connection, live, admin)


def user_flyers(backend: Backend, asks: list[Ask]) -> dict[Ask, Outcome]:
    """A UserFlyer as JSON for each request, or why there is none."""
    by_client = defaultdict(list)
    for ask in asks:
        by_client[ask.campaign, ask.reader_key].append(ask)
    outcomes: dict[Ask, Outcome] = {}
    with backend.db.read() as connection:
        readers = valid_readers(connection, {key for _, key in by_client if key is not None})
        for (name, key), some in by_client.items():
            try:
                if key is not None:
                    known(readers.get(key)).require_reader(name, None)
                outcomes |= _open(backend, connection, name, admin=key is None).serve(some)
            except FlyerkitError as error:
                outcomes |= dict.fromkeys(some, error)
    return outcomes


def match_flyer(
    backend: Backend, name: str, user: str | None, basket: list[BasketLine], *, admin: bool = True
) -> bytes:
    """The best existing flyer for a customer's history and basket, unless the edition has placed them."""
    with backend.db.read() as connection:
        desk = _open(backend, connection, name, admin)
        dataset = by_id(connection, datasets, desk.live.dataset_id)
        lines = pl.DataFrame(
            {"id": [line.item for line in basket], "value": values_of(dataset, basket)},
            {"id": pl.String, "value": pl.Float64},
        )
        key = b"" if user is None else digest(dataset, user)
        verdict = desk.fallback if user is None else desk.verdicts([user])[user]
        if isinstance(verdict, NeedsMatching) and not basket:
            dated = b"%s:%d" % (key, dataset.revision)
            verdict = cached_one(
                backend.cache, cache_space(desk.live), dated, lambda: _match(desk, dataset, key, lines)
            )
        elif isinstance(verdict, NeedsMatching) or (
            verdict == desk.fallback and not standing(connection, desk.live.id, dataset.id, [key])
        ):
            verdict = _match(desk, dataset, key, lines)
        answer = desk.answers({verdict})[verdict]
    if isinstance(answer, FlyerkitError):
        raise answer
    return answer


def _match(desk: _Desk, dataset: Record, key: bytes, basket: pl.DataFrame) -> bytes:
    edition = by_id(desk.connection, editions, desk.live.id)
    files = files_of(desk.backend, edition)
    parts = [
        basket.select("value", timestamp=pl.lit(None, pl.Datetime("ms")), item=files.items.positions(basket["id"]))
    ]
    ours = select(customers.c.id).where(customers.c.dataset_id == dataset.id, customers.c.digest == key)
    if customer_id := desk.connection.scalar(ours):
        if not meets_conditions(desk.backend, dataset, edition, customer_id):
            return b"left-out"
        (stored,) = rows.read_interactions(desk.backend.db, View(dataset, dataset.revision), customer_id=customer_id)
        parts.insert(0, stored.select("value", "timestamp", item=files.items.positions_by_number(stored["item_id"])))
    lines = pl.concat(parts).filter(pl.col("item") != UNKNOWN).with_columns(user=0)
    history = history_of(
        dataset.kind, 1, len(files.items), lines.unique("item", keep="last") if dataset.kind == "ratings" else lines
    )
    if not len(history.items):
        return desk.fallback
    worth = files.model.score_new_user(history) * files.groups["weights"]
    sheets = desk.connection.execute(flyers_of(edition)).all()
    printed = files.items.positions(entry["item"] for sheet in sheets for entry in sheet.entries)
    return b"matched:%d" % sheets[int(np.argmax(worth[printed].reshape(len(sheets), -1).sum(axis=1)))].label
