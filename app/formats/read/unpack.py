"""Unpacks a gzipped or zipped file, and detects its format from its content."""

import errno
import gzip
import lzma
import zipfile
import zlib
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO

from app.errors import BadInput, TooLarge
from app.formats.read.binary import parquet_grid, workbook_grid
from app.formats.read.delimited import delimited_grid
from app.formats.read.grid import Grid
from app.formats.read.options import MAX_UNPACKED_BYTES, MAX_UPLOAD_BYTES, Ambiguous, ReadOptions
from app.formats.read.records import is_json, json_grid
from app.formats.read.report import Packing
from app.formats.read.text import TextFile

_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1"
_NOT_TABLES = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF": "a PDF document",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"BZh9": "a bzip2 archive",
    b"\xfd7zX": "an xz archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"PK\x05\x06": "an empty zip archive",
    _GZIP: "an archive inside an archive",
}
_FORMS = "Send CSV or other separated text, xlsx, Parquet, JSON or JSON Lines, plain, gzipped or zipped."


def open_grid(path: Path, options: ReadOptions, scratch: Path) -> tuple[Grid, Packing | None]:
    if path.stat().st_size > MAX_UPLOAD_BYTES:
        raise TooLarge(f"The file is larger than {MAX_UPLOAD_BYTES:,} bytes. Compress it, or send it in parts.")
    unpacked = scratch / "unpacked"
    try:
        packing = _unpack(path, unpacked, options.sheet)
        return _grid(unpacked if packing else path, options), packing
    except (OSError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError) as error:
        if getattr(error, "errno", None) not in (None, errno.EINVAL):  # the disk's fault, unlike a bad offset
            raise
        raise BadInput(f"The archive is damaged or cut short ({error}). Pack it and send it again.") from error


def _grid(path: Path, options: ReadOptions) -> Grid:
    start = _start(path)
    if start == _PARQUET:
        return parquet_grid(path, options)
    if start == _ZIP:
        return workbook_grid(path, options)
    for signature, what in _NOT_TABLES.items():
        if start.startswith(signature):
            raise BadInput(f"The file is {what}. {_FORMS}")
    file = TextFile(path, options.encoding)
    if not file.start.strip():
        raise BadInput("The file is empty. Export it again.")
    if file.start.lstrip().lower().startswith(("<?xml", "<!doctype", "<html", "<table")):
        raise BadInput(f"The file is HTML or XML. {_FORMS}")
    return json_grid(file, options) if is_json(file.start) else delimited_grid(file, options)


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _unpack(path: Path, target: Path, wanted: str | None) -> Packing | None:
    start = _start(path)
    if start.startswith(_GZIP):
        with gzip.open(path) as source:
            _copy(source, target)
        return "gzip"
    if start != _ZIP:
        return None
    with zipfile.ZipFile(path) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # a workbook is itself a zip archive
            return None
        member = _member(archive, wanted)
        if member.flag_bits & 1:
            raise BadInput("The zip archive has a password. Pack it without one.")
        _check_size(member.file_size)
        with archive.open(member) as packed:
            _copy(packed, target)
    return "zip"


def _member(archive: zipfile.ZipFile, wanted: str | None) -> zipfile.ZipInfo:
    files = [info for info in archive.infolist() if not info.is_dir() and not _is_clutter(info.filename)]
    if not files:
        raise BadInput(f"The zip archive holds no table. {_FORMS}")
    chosen = [info for info in files if wanted in (info.filename, PurePosixPath(info.filename).name)] or files
    if len(chosen) > 1:
        raise Ambiguous("The zip archive holds several files.", "sheet", [info.filename for info in chosen[:50]])
    return chosen[0]


def _is_clutter(name: str) -> bool:
    return PurePosixPath(name).name.lower().startswith((".", "readme", "license", "thumbs.db"))


def _copy(source: IO[bytes] | BufferedIOBase, target: Path) -> None:
    with target.open("wb") as copy:
        while block := source.read(2**20):
            _check_size(copy.tell() + len(block))
            copy.write(block)


def _check_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TooLarge(f"The file unpacks to more than {MAX_UNPACKED_BYTES:,} bytes. Send it in parts.")
