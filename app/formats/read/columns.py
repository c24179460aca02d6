"""A file's columns, while their roles are being decided and afterwards."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import polars as pl

from app.engine.types import Kind
from app.formats.read.grid import cell
from app.formats.read.headings import key, reads_as
from app.formats.read.options import Ambiguous, Role
from app.formats.read.platforms import Export

NO_TEXT = pl.lit(None, pl.String)


@dataclass
class Columns:
    names: list[str]
    sample: pl.DataFrame  # the cells of the first rows
    scan: Callable[[], Iterator[pl.DataFrame]]  # all the rows, read anew
    kind: Kind | None
    export: Export
    roles: dict[Role, int] = field(default_factory=dict)
    extras: dict[str, int] = field(default_factory=dict)  # by stored name; in a wide sheet, the items
    notes: list[str] = field(default_factory=list)
    empty: set[int] | None = None  # known once the whole file has been scanned

    def values(self, position: int) -> pl.Series:
        return self.sample.to_series(position).drop_nulls()

    def is_empty(self, position: int) -> bool:
        if self.empty is None and self.values(position).is_empty():
            blank = {at for at in range(len(self.names)) if self.values(at).is_empty()}
            for rows in self.scan():
                if position not in (blank := {at for at in blank if not rows[str(at)].count()}):
                    return False
            self.empty = blank
        return position in (self.empty or ())

    def free(self, pattern: str = ".*") -> list[int]:
        """The columns whose heading reads as the pattern, and that have no role yet."""
        taken = set(self.roles.values())
        return [at for at, name in enumerate(self.names) if at not in taken and reads_as(name, pattern)]

    def named(self, headings: Iterable[str]) -> list[int]:
        keys = [key(name) for name in self.names]
        return [keys.index(each) for each in dict.fromkeys(map(key, headings)) if each and each in keys]

    def cell(self, role: Role) -> pl.Expr:
        return cell(self.roles[role]) if role in self.roles else NO_TEXT

    def title(self) -> pl.Expr:
        """With the variant's name, as a receipt has it: `Mug - Small / Red`."""
        options = [pl.when(~cell(at).is_in(self.export.plain)).then(cell(at)) for at in self.named(self.export.variant)]
        if not options:
            return self.cell("title")
        variant = pl.concat_str(options, separator=" / ", ignore_nulls=True).replace("", None)
        return pl.coalesce(self.cell("title") + " - " + variant, self.cell("title"))

    def listed(self) -> str:
        shown = [f"{name[:60]!r}{' (empty)' * (at in (self.empty or ()))}" for at, name in enumerate(self.names[:30])]
        return ", ".join(shown) + (", ..." if len(self.names) > 30 else "")

    def label(self, position: int) -> str:
        """How the option `columns` can name it."""
        return str(position + 1) if "," in self.names[position] else self.names[position]

    def ask(self, problem: str, role: Role, positions: list[int], or_none: bool = False) -> Ambiguous:
        return Ambiguous(
            problem, "columns", [f"{role}={label}" for label in [*map(self.label, positions)] + [""] * or_none]
        )
