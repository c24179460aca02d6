"""The one way in for files."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from app.engine.types import Kind
from app.errors import BadInput
from app.formats.read.options import ReadOptions
from app.formats.read.report import Layout, Preview, Tally
from app.formats.read.values import to_times


class Table:
    def __init__(self, path: Path, options: ReadOptions, kind: Kind | None) -> None:
        data = path.read_bytes()
        data = (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).replace(b"::", b"\t")
        if data.strip().count(b"\n") == 0:
            raise BadInput("The file has no rows.")
        separator = "\t" if b"\t" in data[:200] else ","
        header = not data[:1].isdigit()
        cells = pl.read_csv(data, separator=separator, has_header=header, infer_schema=False, encoding="utf8-lossy")
        self._interactions = options.table == "interactions"
        if not header:
            names = ["user", "item", "rating", "timestamp"] if self._interactions else [options.table[:-1]]
            cells = cells.rename(dict(zip(cells.columns, names, strict=False)))
        known = ("user", "item", "rating", "quantity", "timestamp")
        roles = {name: name for name in cells.columns if name in known}
        extras = [name for name in cells.columns if name not in known]
        self._cells = cells
        self.kind: Kind | None = kind or ("ratings" if "rating" in roles else "purchases")
        self.layout = Layout(form="text", header=header, columns=cells.columns, roles=roles, extras=extras)
        self.tally = Tally(rows=cells.height)
        self.share_read = 0.0

    def batches(self) -> Iterator[pl.DataFrame]:
        roles, extras = self.layout.roles, self.layout.extras
        extra = pl.struct(extras).struct.json_encode() if extras else pl.lit(None, pl.String)
        for cells in self._cells.iter_slices(200_000):
            self.share_read += cells.height / self._cells.height
            if not self._interactions:
                yield cells.select(id=pl.first(), extra=extra)
                continue
            value = roles.get("rating") or roles.get("quantity")
            yield cells.select(
                "user",
                "item",
                value=pl.col(value).cast(pl.Float64) if value else 1.0,
                timestamp=to_times(cells["timestamp"]) if "timestamp" in roles else pl.lit(None, pl.Datetime("ms")),
                extra=extra,
            )


@contextmanager
def open_table(
    path: Path, options: ReadOptions, kind: Kind | None, scale: tuple[float, float] | None = None
) -> Iterator[Table]:
    yield Table(path, options, kind)


def preview(path: Path, options: ReadOptions, kind: Kind | None, scale: tuple[float, float] | None = None) -> Preview:
    with open_table(path, options, kind, scale) as table:
        rows = next(table.batches()).head(10).to_dicts()
        return Preview(kind=table.kind, layout=table.layout, rows=rows, tally=table.tally)
