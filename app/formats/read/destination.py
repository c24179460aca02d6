"""What the reader may know of the dataset that a file is meant for."""

from dataclasses import dataclass, field

import polars as pl

from app.engine.types import Kind
from app.formats.read.options import Role, Scale


class StoredIds:
    """The ids that a dataset already has, for the role `user` or `item`. This one has none."""

    def all(self, role: Role) -> pl.Series:
        return pl.Series(dtype=pl.String)

    def count_known(self, role: Role, ids: list[str]) -> int:
        """Quick for a few ids, however many are stored."""
        return 0

    def by_title(self) -> dict[str, str]:
        """The item that each title on the receipts stands for."""
        return {}


@dataclass(frozen=True)
class Destination:
    kind: Kind | None = None  # if None, the columns tell it
    scale: Scale | None = None
    currency: str | None = None
    time_zone: str | None = None
    ids: StoredIds = field(default_factory=StoredIds)
