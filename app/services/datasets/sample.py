"""A snapshot of a few thousand random customers, so that a request can look into a dataset of any size."""

import threading
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from cachetools import TTLCache, cached
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.engine.types import Mask
from app.services.common.rows import find
from app.services.datasets import tallies
from app.services.datasets.activity import ACTIVITY, activity_of, as_attributes
from app.services.datasets.consent import consent_columns, refusing
from app.services.datasets.customers import known_columns, read_known
from app.services.datasets.datasets import customers_with_rows
from app.services.datasets.ids import read_ids
from app.services.datasets.interactions import Interactions
from app.services.datasets.offers import ON_OFFER
from app.services.datasets.snapshot import Snapshot, assemble
from app.services.datasets.survey import Survey
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import Vocabulary
from app.storage.backend import Backend
from app.storage.bulk import is_among
from app.storage.tables import CustomerRow, DatasetRow, ItemRow
from app.storage.tables import tallies as tally_rows

MOST_CUSTOMERS, MOST_LINES = 5_000, 150_000
KEPT_SECONDS = 300
MOST_TITLE_PARTS = 5


@dataclass(frozen=True)
class Sample:
    view: TableView
    snapshot: Snapshot  # its items are those of the items table, and those that these customers bought
    share: float  # of the dataset's customers
    all_items: Vocabulary  # postage and fees too, with no attributes
    has_offers: bool

    @property
    def is_whole(self) -> bool:
        return self.share == 1

    @property
    def attribute_names(self) -> dict[str, list[str]]:
        """Those that a rule can use, by table. Some are derived from the lines or the offers."""
        offers = ["price", "was_price", ON_OFFER] if self.has_offers else []
        items = dict.fromkeys([*self.snapshot.items.attributes, *offers])
        return {"items": list(items), "users": list(self.snapshot.users.attributes)}

    @cached_property
    def titles(self) -> dict[str, str]:
        """By id, of the items that have one."""
        items, fees = self.snapshot.items, self.snapshot.non_merchandise
        pairs = [*zip(items.ids, items.titles, strict=True), *((each.item, each.title) for each in fees)]
        return {id: title for id, title in pairs if title}

    @cached_property
    def _ids_by_title(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for id, title in self.titles.items():
            found[_folded(title)].append(id)
        return dict(found)

    def item_named(self, text: str) -> str:
        """The id of the only item with this title. An id, or any other text, stays as it is."""
        ids = self._ids_by_title.get(_folded(text), [])
        return ids[0] if len(ids) == 1 and not len(self.all_items.find([text])) else text

    def items_named(self, texts: list[str]) -> list[str]:
        """`item_named`, for a list that was split at every comma, also those in titles."""
        ids, start = [], 0
        while start < len(texts):
            ends = range(min(len(texts), start + MOST_TITLE_PARTS), start + 1, -1)
            end = next((end for end in ends if _folded(",".join(texts[start:end])) in self._ids_by_title), start + 1)
            ids.append(self.item_named(", ".join(texts[start:end])))
            start = end
        return ids


def _folded(title: str) -> str:
    return ",".join(part.strip() for part in title.casefold().split(","))


def sample_of(backend: Backend, name: str) -> Sample:
    with backend.db.read() as session:
        return _draw(backend, TableView.current(find(session, DatasetRow, name)))


@cached(
    TTLCache(4, KEPT_SECONDS),
    key=lambda backend, view: (view.dataset.salt, view.revision, view.dataset.time_zone),
    lock=threading.Lock(),
)
def _draw(backend: Backend, view: TableView) -> Sample:
    with backend.db.read() as session:
        stored = Interactions.of(session, view)
        customers, share = _customers(session, view, stored.generation.id)
        keys, names = customers["key"].to_list(), known_columns(session, view.of("users"))
        receipt = stored.present(("order", "title", "price", "amount")) if view.dataset.kind == "purchases" else []
        lines = stored.read(session, keys, receipt)
        owners, values = read_known(session, view.of("users"), keys, names)
        sold = session.scalars(tallies.keys(stored.generation.id, "items")).all()
        has_offers = bool(view.of("offers").extra_columns(session))
        items = read_ids(session, ItemRow, view.dataset)
    survey = Survey()
    survey.add_lines(lines)
    snapshot = assemble(backend, view, survey, lambda: [lines], (), Vocabulary(customers, {}))
    merchandise = lines.filter(pl.col("item_key").is_in(snapshot.items.table["key"].implode()))
    activity = activity_of(merchandise, snapshot.kind, snapshot.data_until)
    derived = as_attributes(activity, customers["key"], snapshot.data_until)
    rows = customers.join(owners.to_frame("key").with_row_index(), on="key", how="left", maintain_order="left")["index"]
    attributes = {name: derived[name] for name in ACTIVITY if name in snapshot.users.attributes}
    attributes |= {name: each.gather(rows) for name, each in values.items()}

    def refusals(ignored: Collection[str]) -> Mask:
        with backend.db.read() as session:
            columns = consent_columns(session, view, ignored)
            return np.isin(keys, refusing(session, view, columns, keys) if columns else [])

    snapshot = replace(snapshot, users=Vocabulary(customers, attributes), refusals=refusals, activity=lambda: activity)
    present = items.filter(pl.col("key").is_in([*sold, *snapshot.items.table["key"]]))
    return Sample(view, snapshot, share, Vocabulary(present, {}), has_offers)


def _customers(session: Session, view: TableView, generation: int) -> tuple[pl.DataFrame, float]:
    """Digests are spread evenly, so the lowest are a random sample, and the last of them tells its share."""
    query = select(CustomerRow.key, CustomerRow.id, CustomerRow.digest)
    query = query.filter_by(dataset_id=view.dataset.id, suppressed_at=None, same_as=None)
    drawn = session.execute(query.order_by(CustomerRow.digest).limit(MOST_CUSTOMERS)).all()
    keys = [each.key for each in drawn]
    theirs = tallies.keys(generation, "users").where(is_among(session, tally_rows.c.key, keys))
    lines: dict[int, int] = dict(session.execute(theirs.add_columns(tally_rows.c.lines)).all())
    count = 1 + int(np.searchsorted(np.cumsum([lines.get(key, 0) for key in keys]), MOST_LINES))
    is_whole = len(drawn) <= count and len(drawn) < MOST_CUSTOMERS
    drawn, present = drawn[:count], customers_with_rows(session, view.dataset, keys[:count])
    rows = [(each.key, each.id, None) for each in drawn if each.key in present]
    table = pl.DataFrame(rows, {"key": pl.Int32, "id": pl.String, "inferred": pl.String}, orient="row")
    return table.sort("id"), 1 if is_whole else int.from_bytes(drawn[-1].digest) / 256 ** len(drawn[-1].digest)
