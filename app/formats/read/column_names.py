"""The names of a file's columns, for a file that cannot be read until they are given their roles."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from app.errors import BadInput
from app.formats.read.header import find_header
from app.formats.read.options import ReadOptions
from app.formats.read.roles import distinct
from app.formats.read.unpack import open_grid


def column_names(file: IO[bytes], options: ReadOptions) -> list[str]:
    """As the option `columns` takes them. There are none if not even the header can be read."""
    with TemporaryDirectory(prefix="flyerkit-") as scratch:
        with (path := Path(scratch) / "file").open("wb") as copy:
            shutil.copyfileobj(file, copy)
        try:
            names = find_header(open_grid(path, options, Path(scratch))[0], options).names
        except BadInput:
            return []
    return distinct([name or f"column {at}" for at, name in enumerate(names, 1)])
