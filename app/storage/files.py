"""The file store: uploads, models, pictures and the journal. A folder, or any URL that fsspec opens."""

import io
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import fsspec
import numpy as np
import polars as pl
from fsspec.implementations.local import LocalFileSystem

from app.engine.types import Arrays
from app.errors import Conflict


class FileStore:
    def __init__(self, url: str) -> None:
        self._system, self._root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        self._is_local = isinstance(self._system, LocalFileSystem)
        self.url = self._root if self._is_local else url
        self.location = self._root if self._is_local else self._system.unstrip_protocol(self._root)  # no password

    def read(self, path: str) -> IO[bytes]:
        """A remote file is fetched whole, since readers seek in it, sometimes past its ends."""
        url = f"{self._root}/{path}"
        return self._system.open(url, "rb") if self._is_local else io.BytesIO(self._system.cat_file(url))

    @contextmanager
    def write(self, path: str) -> Iterator[IO[bytes]]:
        """The file appears, or replaces the old one, only once it is whole."""
        url = f"{self._root}/{path}"
        partial = f"{url}.{secrets.token_hex(4)}.partial"
        self._system.makedirs(url.rpartition("/")[0], exist_ok=True)
        try:
            with self._system.open(partial, "wb") as file:
                yield file
                if self._is_local:  # or a power cut could leave a row naming an empty file
                    file.flush()
                    os.fsync(file.fileno())
            self._system.mv(partial, url)
        finally:
            with suppress(FileNotFoundError):
                self._system.rm_file(partial)

    def put(self, path: str, source: IO[bytes]) -> None:
        with self.write(path) as file:
            shutil.copyfileobj(source, file, 1 << 20)

    def download(self, path: str, target: Path) -> None:
        self._system.get_file(f"{self._root}/{path}", str(target))

    def write_json(self, path: str, value: Any) -> None:
        with self.write(path) as file:
            file.write(json.dumps(value).encode())

    def read_json(self, path: str) -> Any:
        with self.read(path) as file:
            try:
                return json.load(file)
            except ValueError:
                raise Conflict(f"{self.location}/{path} is damaged. Put it back from a backup, or delete it.") from None

    def write_arrays(self, path: str, arrays: Mapping[str, np.ndarray]) -> None:
        with self.write(path) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def read_arrays(self, path: str) -> Arrays:
        with self.read(path) as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)

    def write_frame(self, path: str, frame: pl.DataFrame) -> None:
        with self.write(path) as file:
            frame.write_ipc(file, compression="lz4")

    def read_frame(self, path: str) -> pl.DataFrame:
        with self.read(path) as file:
            return pl.read_ipc(file.read())

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [path.rpartition("/")[2] for path in self._system.ls(f"{self._root}/{folder}", detail=False)]
        return []

    def whole_files(self) -> list[str]:
        """The paths of all files, except those that are still being written."""
        paths = self._system.find(self._root)
        return [path.removeprefix(f"{self._root}/") for path in paths if not path.endswith((".partial", "/"))]

    def age(self, path: str) -> float:
        """Seconds since the file was last written."""
        with suppress(FileNotFoundError):
            return time.time() - self._system.modified(f"{self._root}/{path}").timestamp()
        return 0

    def delete(self, path: str) -> None:
        """Remove a file or a folder, if it is there."""
        with suppress(FileNotFoundError):
            self._system.rm(f"{self._root}/{path}", recursive=True)
