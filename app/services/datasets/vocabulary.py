"""A dataset's customers or items in the order of their ids. The engine knows each by its index here."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import IO, Self

import numpy as np
import polars as pl

from app.engine.plan import UNKNOWN
from app.engine.types import Ints
from app.formats.read.products import HIDDEN
from app.formats.read.stock import SOLD_OUT
from app.formats.read.values import YES
from app.services.datasets.attributes import SEVERAL, listed_keys, ranges_over
from app.services.datasets.customers import known_columns, read_known
from app.services.datasets.ids import ID_ROWS, normal_id, read_ids
from app.services.datasets.listing import read_listing
from app.services.datasets.prices import PRICES, settled
from app.services.datasets.views import TableView
from app.storage.backend import Backend


class LazyAttributes(Mapping[str, pl.Series]):
    """Each attribute is read when it is asked for, since all of a million customers' would not fit in memory."""

    def __init__(self, readers: Mapping[str, Callable[[], pl.Series]]) -> None:
        self._readers, self._read = readers, lru_cache(2)(lambda name: readers[name]())

    def __getitem__(self, name: str) -> pl.Series:
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def within_keys(table: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    """The rows whose `key` lies between the lowest and the highest of these, so that a join hashes no others."""
    return table.filter(pl.col("key").is_between(keys.min(), keys.max())) if len(keys) else table.clear()


@dataclass(frozen=True)
class Vocabulary:
    table: pl.DataFrame  # `key`, `id`, and `inferred`, which names the attributes that were read off receipts
    attributes: Mapping[str, pl.Series]

    def __len__(self) -> int:
        return self.table.height

    @property
    def ids(self) -> pl.Series:
        return self.table["id"]

    @property
    def titles(self) -> pl.Series:
        return self.attributes.get("title", self.ids.clear(len(self)))

    @property
    def names(self) -> pl.Series:
        """For a message: each title with its id, or else the id."""
        return (self.titles + " (" + self.ids + ")").fill_null(self.ids)

    @cached_property
    def _by_key(self) -> pl.DataFrame:
        return self.table.select("key", index=pl.int_range(pl.len(), dtype=pl.Int32))

    @cached_property
    def _by_id(self) -> dict[str, int]:
        return {normal_id(id): index for index, id in enumerate(self.ids.to_list())}

    def indices(self, ids: Iterable[str]) -> Ints:
        """The index of each id, or UNKNOWN."""
        found = (self._by_id[id] if id in self._by_id else self._by_id.get(normal_id(id), UNKNOWN) for id in ids)
        return np.fromiter(found, np.int32)

    def find(self, ids: Iterable[str]) -> Ints:
        """The indices of the ids, leaving out the unknown ones."""
        indices = self.indices(ids)
        return indices[indices != UNKNOWN]

    def indices_of_keys(self, keys: pl.Series) -> Ints:
        asked = keys.cast(pl.Int32).to_frame("key")
        found = asked.join(within_keys(self._by_key, keys), on="key", how="left", maintain_order="left")
        return found["index"].fill_null(UNKNOWN).to_numpy()

    def filter(self, kept: np.ndarray) -> Self:
        readers = {name: partial(lambda name: self.attributes[name].filter(kept), name) for name in self.attributes}
        is_lazy = isinstance(self.attributes, LazyAttributes)
        attributes = LazyAttributes(readers) if is_lazy else {name: read() for name, read in readers.items()}
        return replace(self, table=self.table.filter(kept), attributes=attributes)

    def values_of(self, attribute: str) -> pl.DataFrame:
        """Columns `index` and `value`, with a row for each of an attribute's several values."""
        cells = self.attributes[attribute].cast(pl.String).str.split(SEVERAL).to_frame("value").with_row_index("index")
        values = cells.explode("value").with_columns(pl.col("value").str.strip_chars())
        return values.filter(pl.col("value") != "")

    def by_value(self, attribute: str) -> dict[str, Ints]:
        """The indices that have each value, ignoring letter case."""
        groups = self.values_of(attribute).group_by(folded=pl.col("value").str.to_lowercase())
        found = groups.agg(pl.col("value").min(), pl.col("index").unique().sort()).sort("folded")
        return {value: np.array(indices, np.int32) for _, value, indices in found.iter_rows()}

    def save(self, file: IO[bytes]) -> None:
        columns = [values.alias(f"attribute:{name}") for name, values in self.attributes.items()]
        self.table.hstack(columns).write_parquet(file)

    @classmethod
    def load(cls, file: IO[bytes]) -> Self:
        table = pl.read_parquet(file.read())
        attributes = {name.partition(":")[2]: table[name] for name in table.columns[3:]}
        return cls(table[:, :3].rename({table.columns[0]: "key"}), attributes)


def load_vocabulary(backend: Backend, view: TableView, with_lines: pl.Series | None = None) -> Vocabulary:
    """The customers or items that the table of attributes lists, and those whose keys are `with_lines`.

    Suppressed customers are left out, and so are ids that only an undone or replaced import had.
    """
    with backend.db.read() as session:
        ids, names = read_ids(session, ID_ROWS[view.table_name], view.dataset), known_columns(session, view)
        listed = listed_keys(session, view, ids["key"])
    if view.table_name == "users":
        ids = ids.filter((pl.col("suppressed_at") > view.revision).fill_null(True), pl.col("same_as").is_null())
    keys = listed if with_lines is None else pl.concat([listed, with_lines])
    table = (
        ids.filter(pl.col("key").is_in(keys.implode())).select("key", "id", inferred=pl.lit(None, pl.String)).sort("id")
    )
    read = partial(read_attributes_of, backend, view, table["key"])
    if view.table_name == "items":
        return _with_unavailable(backend, view, Vocabulary(table, read()))
    return Vocabulary(table, LazyAttributes({name: partial(lambda name: read([name])[name], name) for name in names}))


def _with_unavailable(backend: Backend, view: TableView, items: Vocabulary) -> Vocabulary:
    """Each reason is stored apart, so that a file of stock counts brings back no draft."""
    with backend.db.read() as session:
        gone = items.table["key"].is_in(read_listing(session, view).dropped)
    return hiding(items, gone | _says_yes(items, SOLD_OUT))


def hiding(items: Vocabulary, these: pl.Series) -> Vocabulary:
    if not these.any():
        return items
    hidden = (these | _says_yes(items, HIDDEN)).replace_strict({True: "yes", False: "no"})
    return replace(items, attributes={**items.attributes, HIDDEN: hidden})


def _says_yes(items: Vocabulary, name: str) -> pl.Series:
    return items.attributes.get(name, items.ids.clear(len(items))).str.to_lowercase().is_in(YES).fill_null(False)


def read_attributes_of(
    backend: Backend, view: TableView, keys: pl.Series, only: list[str] | None = None
) -> dict[str, pl.Series]:
    """Every attribute, or `only` these, in the order of `keys`."""
    with backend.db.read() as session:
        names = known_columns(session, view) if only is None else only
        found = [read_known(session, view, some, names) for some in (ranges_over(keys) if names else ())]
    if not found:
        return {}
    listed = pl.concat(owners for owners, _ in found).to_frame("key").with_row_index()
    rows = keys.to_frame("key").join(listed, on="key", how="left", maintain_order="left")["index"]
    return {name: pl.concat(values[name] for _, values in found).gather(rows) for name in names}


def with_settled_prices(items: Vocabulary) -> Vocabulary:
    return replace(
        items, attributes={name: settled(each) if name in PRICES else each for name, each in items.attributes.items()}
    )
