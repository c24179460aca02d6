"""The file store: uploads that wait for import, and fitted models. A folder, or any URL that fsspec opens."""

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
from fsspec.implementations.local import LocalFileSystem

from app.engine.types import Arrays


class FileStore:
    def __init__(self, url: str) -> None:
        self._system, self._root = fsspec.core.url_to_fs(url, use_listings_cache=False)
        self._is_local = isinstance(self._system, LocalFileSystem)
        self.url = self._root if self._is_local else url
        self.location = self._root if self._is_local else self._system.unstrip_protocol(self._root)  # no password

    def read(self, key: str) -> IO[bytes]:
        """A remote file is fetched whole: readers seek about in it, and not always within its bounds."""
        path = f"{self._root}/{key}"
        return self._system.open(path, "rb") if self._is_local else io.BytesIO(self._system.cat_file(path))

    @contextmanager
    def write(self, key: str) -> Iterator[IO[bytes]]:
        """The file appears, or replaces the old one, only once it is whole."""
        path = f"{self._root}/{key}"
        partial = f"{path}.{secrets.token_hex(4)}.partial"
        self._system.makedirs(path.rpartition("/")[0], exist_ok=True)
        try:
            with self._system.open(partial, "wb") as file:
                yield file
                if self._is_local:  # or a power cut could leave a row naming an empty file
                    file.flush()
                    os.fsync(file.fileno())
            self._system.mv(partial, path)
        finally:
            with suppress(FileNotFoundError):
                self._system.rm_file(partial)

    def put(self, key: str, source: IO[bytes]) -> None:
        with self.write(key) as file:
            shutil.copyfileobj(source, file, 1 << 20)

    def download(self, key: str, path: Path) -> None:
        self._system.get_file(f"{self._root}/{key}", str(path))

    def write_json(self, key: str, value: Any) -> None:
        with self.write(key) as file:
            file.write(json.dumps(value).encode())

    def read_json(self, key: str) -> Any:
        with self.read(key) as file:
            return json.load(file)

    def move(self, key: str, new_key: str) -> None:
        """Rename a file or a folder."""
        self._system.makedirs(f"{self._root}/{new_key}".rpartition("/")[0], exist_ok=True)
        self._system.mv(f"{self._root}/{key}", f"{self._root}/{new_key}", recursive=True)

    def write_arrays(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        with self.write(key) as file:
            np.savez(file, allow_pickle=False, **arrays)

    def read_arrays(self, key: str) -> Arrays:
        with self.read(key) as file, np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError):
            return [path.rpartition("/")[2] for path in self._system.ls(f"{self._root}/{folder}", detail=False)]
        return []

    def whole_files(self, folder: str = "") -> list[str]:
        """Their keys."""
        paths = self._system.find(f"{self._root}/{folder}")
        return [path.removeprefix(f"{self._root}/") for path in paths if not path.endswith((".partial", "/"))]

    def age(self, key: str) -> float:
        """Seconds since the file was last written."""
        with suppress(FileNotFoundError):
            return time.time() - self._system.modified(f"{self._root}/{key}").timestamp()
        return 0

    def delete(self, key: str) -> None:
        """Remove a file or a folder, if it is there."""
        with suppress(FileNotFoundError):
            self._system.rm(f"{self._root}/{key}", recursive=True)
