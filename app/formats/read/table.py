"""The entry point for reading files: uploads, previews and `flyerkit run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from app.errors import BadInput
from app.formats.read.columns import Columns
from app.formats.read.conventions import Conventions, find_currency
from app.formats.read.destination import Destination
from app.formats.read.grid import Chunk, Grid, rows_per_batch
from app.formats.read.header import find_header
from app.formats.read.headerless import check_order_of_ids, usual_names
from app.formats.read.headings import key
from app.formats.read.lines import LineReader
from app.formats.read.margins import BLANK, TITLE, with_margins
from app.formats.read.matching import Match, take_id
from app.formats.read.options import MONEY, RECEIPT_COLUMNS, ReadOptions, Role
from app.formats.read.platforms import recognise
from app.formats.read.products import Products
from app.formats.read.report import Layout, Packing, Preview, Tally
from app.formats.read.roles import assign_roles, distinct, name_extras, note_decimal_ids
from app.formats.read.rows import AttributeReader, is_kept
from app.formats.read.unpack import open_grid

PREVIEW_ROWS = 10


class Table:
    """A file whose layout is known. `tally` and `share_read` are updated as `batches()` is read."""

    def __init__(self, grid: Grid, packing: Packing | None, options: ReadOptions, destination: Destination) -> None:
        self._grid, self._options, self._destination = grid, options, destination
        self._header = find_header(grid, options)
        self._products: Products | None = None
        self._columns = columns = self._named_columns()
        if self._has_usual_names and options.table == "interactions":
            check_order_of_ids(columns, destination.ids)
        assign_roles(columns, self._header, options, destination.ids, grid.form)
        self._products = Products(columns) if options.table in ("items", "offers") else None
        self.match = Match() if options.table == "interactions" else take_id(columns, options, destination.ids)
        if not options.wide:
            name_extras(columns, options)
            note_decimal_ids(columns)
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
            export=columns.export.name,
            columns=columns.names,
            roles={role: columns.names[at] for role, at in columns.roles.items()},
            extras=[] if options.wide else list(columns.extras),
            currency=find_currency(columns, options, destination.currency),
        )
        self.layout.notes = columns.notes
        values = list(columns.extras.values()) if options.wide else self._positions("rating", "quantity", *MONEY)
        numbers, dates = (
            partial(self._cells, values),
            partial(self._cells, self._positions("timestamp", "starts", "ends")),
        )
        self._conventions = Conventions(self.layout, options, grid.unit, numbers, dates, destination.time_zone)
        self._conventions.usual_order = columns.export.date_order

    @property
    def _has_usual_names(self) -> bool:
        options = self._options
        by_position = any(name.isdigit() or key(name).startswith("column") for name in options.columns.values())
        return not (self._header.present or options.names or options.wide or by_position)

    def _named_columns(self) -> Columns:
        sample, names, kind, notes = (
            self._header.sample.drop("line", "fault"),
            self._header.names,
            self._destination.kind,
            [],
        )
        if self._has_usual_names:
            names = usual_names(sample, self._grid.separator, self._options, kind)
            notes.append(f"The file has no header, so its columns were taken as {', '.join(names)}.")
        names = distinct([name or f"column {at}" for at, name in enumerate(names, 1)])
        return Columns(names, sample, self._scan, kind, recognise(names, self._options.table), notes=notes)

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
        If the file has statuses, they also have `cancelled`. Such a line is skipped, but takes back an earlier one.
        """
        parts = self._grid, self._columns, self._options
        reader = (
            LineReader(*parts, self._conventions, self._destination, self.layout)
            if self._options.table == "interactions"
            else AttributeReader(*parts, self._products, self.match, self._conventions)
        )
        has_rows = False
        self.tally = tally = reader.tally
        for row in self._header.above:
            tally.rows += 1
            tally.skip(TITLE if row.filled else BLANK, 1, [row.line])
        width = len(self._columns.names)
        step = rows_per_batch(width) if not self._options.wide else max(1, rows_per_batch(1) // width)
        for frame, share in self._chunks():
            self.share_read = share
            for part in frame.iter_slices(step) if self._products is None else [frame]:
                if (batch := reader.read(part)).height:
                    self.layout.extras, has_rows = [] if self._options.wide else list(reader.attribute_names), True
                    yield batch
        self.share_read = 1.0
        if not has_rows:
            reasons = "; ".join(f"{reason}: {count:,}" for reason, count in tally.skipped.items())
            used = ", ".join(f"{role}={name}" for role, name in self.layout.roles.items())
            raise BadInput(f"Every row was skipped ({reasons}). Check the file, and that `columns` should be {used}.")

    def _chunks(self) -> Iterator[Chunk]:
        chunks = self._grid.chunks(self._header.first_line, len(self._columns.names))
        chunks = with_margins(chunks, self._header, self._positions("user", "item"), self._grid.hand_edited)
        return self._products.completed(chunks) if self._products else chunks

    def _positions(self, *roles: Role) -> list[int]:
        return [at for role, at in self._columns.roles.items() if role in roles]

    def _scan(self) -> Iterator[pl.DataFrame]:
        return (frame.filter(is_kept()) for frame, _ in self._chunks())

    def _cells(self, positions: list[int]) -> Iterator[pl.Series]:
        return (pl.concat([rows[str(at)].rename("") for at in positions]) for rows in self._scan())


@contextmanager
def open_table(path: Path, options: ReadOptions, destination: Destination) -> Iterator[Table]:
    """Open a file of any format."""
    with TemporaryDirectory(prefix="flyerkit-") as scratch:
        grid, packing = open_grid(path, options, Path(scratch))
        yield Table(grid, packing, options, destination)


def preview(path: Path, options: ReadOptions, destination: Destination) -> Preview:
    """Show how the file would be read, from its first batch."""
    with open_table(path, options, destination) as table:
        batch = next(table.batches())
        rows = (batch.filter(pl.col("cancelled").is_null()).drop("cancelled") if "cancelled" in batch else batch).head(
            PREVIEW_ROWS
        )
        return Preview(kind=table.kind, layout=table.layout, rows=rows.to_dicts(), tally=table.tally)
