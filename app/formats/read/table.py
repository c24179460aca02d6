"""The entry point for reading files: uploads, previews and `flyerkit run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from app.engine.types import Kind
from app.errors import BadInput
from app.formats.read.conventions import Conventions
from app.formats.read.grid import Chunk, Grid, rows_per_batch
from app.formats.read.header import find_header
from app.formats.read.headings import key
from app.formats.read.margins import BLANK, TITLE, with_margins
from app.formats.read.options import MONEY, RECEIPT_COLUMNS, ReadOptions, Role, Scale
from app.formats.read.report import Layout, Packing, Preview, Tally
from app.formats.read.roles import assign_roles
from app.formats.read.rows import RowReader
from app.formats.read.unpack import open_grid

PREVIEW_ROWS = 10


class Table:
    """A file whose layout is known. `tally` and `share_read` are updated as `batches()` is read."""

    def __init__(
        self, grid: Grid, packing: Packing | None, options: ReadOptions, kind: Kind | None, scale: Scale | None
    ) -> None:
        self._grid, self._options, self._scale = grid, options, scale
        self._header = find_header(grid, options)
        self._columns = columns = assign_roles(grid, self._header, options, kind)
        self.kind = columns.kind
        self.tally = Tally()
        self.share_read = 0.0
        self.layout = Layout(
            form=grid.form,
            packing=packing,
            encoding=grid.encoding,
            separator=grid.separator,
            sheet=grid.sheet,
            header=self._header.present,
            columns=columns.names,
            roles={role: columns.names[at] for role, at in columns.roles.items()},
            extras=[] if options.wide else list(columns.extras),
            notes=columns.notes,
        )
        values = list(columns.extras.values()) if options.wide else self._positions("rating", "quantity", *MONEY)
        numbers, dates = partial(self._scan, values), partial(self._scan, self._positions("timestamp"))
        self._conventions = Conventions(self.layout, options, grid.unit, numbers, dates)

    def adopt_spellings(self, stored: list[str]) -> None:
        """Store a column under the name of an existing one that differs only in case, spaces or punctuation."""
        taken = {*self.layout.extras, *(RECEIPT_COLUMNS if self._options.table == "interactions" else ())}
        free = {key(name): name for name in stored if key(name) and name not in taken}
        if self.layout.extras:
            self.layout.extras = [name if name in stored else free.pop(key(name), name) for name in self.layout.extras]
            self._columns.extras = dict(zip(self.layout.extras, self._columns.extras.values(), strict=True))

    def batches(self) -> Iterator[pl.DataFrame]:
        """The rows in the file's order. Attributes have `id` and `extra`.

        Lines have `user`, `item`, `value`, `timestamp`, those of `RECEIPT_COLUMNS` that the file has, and `extra`.
        """
        reader = RowReader(self._grid, self._columns, self._options, self._conventions, self._scale)
        self.tally = tally = reader.tally
        for row in self._header.above:
            tally.rows += 1
            tally.skip(TITLE if row.filled else BLANK, 1, [row.line])
        width = len(self._columns.names)
        step = rows_per_batch(width) if not self._options.wide else max(1, rows_per_batch(1) // width)
        for frame, share in self._chunks():
            self.share_read = share
            for part in frame.iter_slices(step):
                if (batch := reader.read(part)).height:
                    self.layout.extras = list(dict.fromkeys([*self.layout.extras, *reader.written_out]))
                    yield batch
        self.share_read = 1.0
        if tally.rows == sum(tally.skipped.values()):
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in tally.skipped.items())
            used = ", ".join(f"{role}={name}" for role, name in self.layout.roles.items())
            raise BadInput(f"Every row was skipped ({reasons}). Check the file, and that `columns` should be {used}.")

    def _chunks(self) -> Iterator[Chunk]:
        chunks = self._grid.chunks(self._header.first_line, len(self._columns.names))
        return with_margins(chunks, self._header, self._positions("user", "item"), self._grid.hand_edited)

    def _positions(self, *roles: Role) -> list[int]:
        return [at for role, at in self._columns.roles.items() if role in roles]

    def _scan(self, positions: list[int]) -> Iterator[pl.Series]:
        for frame, _ in self._chunks():
            rows = frame.filter(pl.col("skip").is_null() & pl.col("fault").is_null())
            yield pl.concat([rows[str(at)].rename("") for at in positions])


@contextmanager
def open_table(path: Path, options: ReadOptions, kind: Kind | None, scale: Scale | None = None) -> Iterator[Table]:
    """Open a file of any format. If `kind` is None, it is inferred from the columns. Ratings must be in `scale`."""
    with TemporaryDirectory(prefix="flyerkit-") as scratch:
        grid, packing = open_grid(path, options, Path(scratch))
        yield Table(grid, packing, options, kind, scale)


def preview(path: Path, options: ReadOptions, kind: Kind | None, scale: Scale | None = None) -> Preview:
    """Show how the file would be read, from its first batch."""
    with open_table(path, options, kind, scale) as table:
        rows = next(table.batches()).head(PREVIEW_ROWS).to_dicts()
        return Preview(kind=table.kind, layout=table.layout, rows=rows, tally=table.tally)
