"""An uploaded zip of pictures. Every limit is checked before the first picture is decoded."""

import io
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO

from app.errors import BadInput, TooLarge
from app.formats.read.options import MAX_ID_LENGTH
from app.formats.write import images
from app.formats.write.flyers import PICTURE_ENDING, base_name

MAX_FILE_BYTES = 64 * 2**20
MAX_FILES = 5_000
MAX_PIXELS = 40_000_000
MAX_ZIP_PIXELS = 10_000_000_000


class PictureZip:
    def __init__(self, file: IO[bytes], most_bytes: int) -> None:
        try:
            self._archive = zipfile.ZipFile(file)
        except zipfile.BadZipFile, NotImplementedError, ValueError:
            raise BadInput("The file is not a zip archive, or is cut short. Pack the pictures as a zip.") from None
        self._members, self.skipped = _members(self._archive, most_bytes)
        self.names = list(self._members)
        _check_pixels(self._archive, self._members)

    def converted(self, sides: Sequence[int]) -> Iterator[tuple[str, dict[int, bytes]]]:
        """Each picture's name, and its JPEG in each size."""
        for name, member in self._members.items():
            with _opened(self._archive, member) as source:
                jpegs = images.as_jpegs(source, sides)
            yield name, jpegs


def zip_of(picture: IO[bytes], name: str) -> IO[bytes]:
    """Pack one picture, so that it passes the same checks as many."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(base_name(name), picture.read(MAX_FILE_BYTES + 1))
    return packed


def _members(archive: zipfile.ZipFile, most_bytes: int) -> tuple[dict[str, zipfile.ZipInfo], list[str]]:
    """Return the pictures by their names without folders, and the other files' names."""
    files = [info for info in archive.infolist() if base_name(info.filename)[:1] not in ("", ".")]
    if len(files) > MAX_FILES:
        raise TooLarge(f"The zip holds more than {MAX_FILES:,} files. Send it in parts.")
    if sum(info.file_size for info in files) > most_bytes:
        raise TooLarge(f"The zip unpacks to more than {most_bytes >> 20:,} MiB. Send it in parts.")
    members: dict[str, zipfile.ZipInfo] = {}
    skipped = []
    for info in files:
        name = base_name(_stated_name(info))
        if not PICTURE_ENDING.search(name):
            skipped.append(name)
        elif info.flag_bits & 1:
            raise BadInput("The zip has a password. Pack it without one.")
        elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without bound
            raise BadInput("The zip uses an unusual compression. Pack it with the ordinary one, Deflate.")
        elif info.file_size > MAX_FILE_BYTES:
            raise TooLarge(f"{name!r} is larger than {MAX_FILE_BYTES >> 20} MiB.")
        elif len(name) > MAX_ID_LENGTH:
            raise BadInput(f"The name {name[:40]!r}… is longer than {MAX_ID_LENGTH} characters.")
        elif members.setdefault(name, info) is not info:
            raise BadInput(f"The zip holds two files named {name!r}. Folders do not tell pictures apart.")
    if not members:
        raise BadInput("The zip holds no JPEG, PNG, WebP, TIFF, GIF or BMP file.")
    return members, skipped


def _stated_name(info: zipfile.ZipInfo) -> str:
    """Some packers write UTF-8 without saying so, and zipfile then reads it as code page 437."""
    try:
        return info.filename if info.flag_bits & 0x800 else info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename


def _check_pixels(archive: zipfile.ZipFile, members: Mapping[str, zipfile.ZipInfo]) -> None:
    total = 0
    for name, member in members.items():
        with _opened(archive, member) as source:
            total += (pixels := math.prod(images.size_of(source)))
        if pixels > MAX_PIXELS:
            raise _too_many_pixels(name)
        if total > MAX_ZIP_PIXELS:
            raise TooLarge(f"The zip holds more than {MAX_ZIP_PIXELS // 10**6:,} megapixels. Send it in parts.")


def _too_many_pixels(name: str) -> TooLarge:
    return TooLarge(f"{name!r} has more than {MAX_PIXELS // 10**6} megapixels. Scale it down.")


@contextmanager
def _opened(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    try:
        with archive.open(member) as source:
            yield io.BytesIO(source.read(member.file_size))  # read no more than the checked size, which may be false
    except images.TooManyPixels:
        raise _too_many_pixels(member.filename) from None
    except (*images.UNREADABLE, zipfile.BadZipFile, zlib.error, NotImplementedError):
        raise BadInput(f"{member.filename!r} is damaged, or is not a picture. Nothing was stored.") from None
