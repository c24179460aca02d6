"""A dataset's customers or items in the order of their ids. The engine knows each by its index here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import IO, Self

import numpy as np
import polars as pl

from app.engine.plan import UNKNOWN
from app.engine.types import Ints
from app.services.datasets.ids import normal_id
from app.services.datasets.rows import SEVERAL


@dataclass(frozen=True)
class Vocabulary:
    table: pl.DataFrame  # `key`, `id`, and `inferred`, which names the attributes that were read off receipts
    attributes: dict[str, pl.Series]

    def __len__(self) -> int:
        return self.table.height

    @property
    def ids(self) -> pl.Series:
        return self.table["id"]

    @property
    def titles(self) -> pl.Series:
        return self.attributes.get("title", self.ids.clear(len(self)))

    @cached_property
    def _by_key(self) -> pl.DataFrame:
        return self.table.select("key", index=pl.int_range(pl.len(), dtype=pl.Int32))

    @cached_property
    def _by_id(self) -> dict[str, int]:
        return {normal_id(id): index for index, id in enumerate(self.ids.to_list())}

    def indices(self, ids: Iterable[str]) -> Ints:
        """The index of each id, or UNKNOWN."""
        known = self._by_id
        return np.array([known[id] if id in known else known.get(normal_id(id), UNKNOWN) for id in ids], np.int32)

    def find(self, ids: Iterable[str]) -> Ints:
        """The indices of the ids, leaving out the unknown ones."""
        indices = self.indices(ids)
        return indices[indices != UNKNOWN]

    def indices_of_keys(self, keys: pl.Series) -> Ints:
        asked = keys.cast(pl.Int32).to_frame("key")
        found = asked.join(self._by_key, on="key", how="left", maintain_order="left")
        return found["index"].fill_null(UNKNOWN).to_numpy()

    def filter(self, kept: np.ndarray) -> Self:
        attributes = {name: values.filter(kept) for name, values in self.attributes.items()}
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
