"""Sort rows through a temporary file, so that only one slice of them is in memory at a time."""

import io
import tempfile
from collections import defaultdict
from collections.abc import Iterator

import polars as pl


class Spool:
    """Takes frames with a column `index` of small whole numbers, and yields their rows sorted by it."""

    def __init__(self, slice_rows: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it has no name, so not even a crash leaves it behind
        self._slice_rows = slice_rows
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)  # each slice's offsets and lengths

    def add(self, rows: pl.DataFrame) -> None:
        for (number,), piece in rows.group_by(slice=pl.col("index") // self._slice_rows):
            packed = io.BytesIO()
            piece.write_ipc(packed, compat_level=pl.CompatLevel.oldest())  # newer levels copy all the frame's text
            self._pieces[number].append((self._file.tell(), self._file.write(packed.getbuffer())))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        with self._file:
            for number in sorted(self._pieces):
                yield pl.concat([self._read(*piece) for piece in self._pieces[number]]).sort("index")

    def _read(self, offset: int, length: int) -> pl.DataFrame:
        self._file.seek(offset)
        return pl.read_ipc(self._file.read(length))
