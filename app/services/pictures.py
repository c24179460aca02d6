"""A dataset's pictures: upload them as a zip, find each item's, and read one. No URL is ever fetched."""

import hashlib
import io
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Select, delete, select

from app.errors import BadInput, NotFound, TooLarge
from app.formats.read.options import MAX_ID_LENGTH
from app.services.records import Page, Paging, find, find_locked, page_of
from app.storage.backend import Backend
from app.storage.database import upsert
from app.storage.rows import SEVERAL
from app.storage.tables import datasets, pictures

FOLDER = "pictures"
MAX_ZIP_BYTES = 2**30  # packed, and unpacked
MAX_FILE_BYTES = 64 * 2**20
MAX_FILES = 5_000
MAX_PIXELS = 40_000_000
MAX_ZIP_PIXELS = 10_000_000_000
PRINT_SIDE, THUMBNAIL_SIDE = 1200, 320  # 1200 pixels are 10 cm at 300 dpi
PICTURE_ENDING = re.compile(r"\.(jpe?g|png|webp|tiff?|gif|bmp)$", re.IGNORECASE)


@dataclass(frozen=True)
class Picture:
    name: str  # as it was uploaded
    file: str  # changes with the content


class PictureUpload(BaseModel):
    stored: int
    skipped: list[str] = Field(description="Files that are not named like pictures.", examples=[["notes.txt"]])


def upload_pictures(backend: Backend, dataset: str, file: IO[bytes]) -> PictureUpload:
    """All or nothing. A picture replaces an earlier one of the same name."""
    from app.formats.write import images

    with backend.db.read() as connection:
        find(connection, datasets, dataset)
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise BadInput("The file is not a zip archive, or is cut short. Pack the pictures as a zip.") from None
    members, skipped = _members(archive)
    _check_pixels(archive, members)
    stored = []
    for name, member in members.items():
        with _opened(archive, member) as source:
            jpeg = images.as_jpeg(io.BytesIO(source.read()), PRINT_SIDE)
        stored.append({"name": name, "file": f"picture-{hashlib.sha256(jpeg).hexdigest()[:24]}.jpg"})
        backend.files.put(f"{FOLDER}/{stored[-1]['file']}", io.BytesIO(jpeg))
    with backend.db.write() as connection:
        new = upsert(connection, pictures).values(dataset_id=find_locked(connection, datasets, dataset).id)
        connection.execute(
            new.on_conflict_do_update(index_elements=["dataset_id", "name"], set_={"file": new.excluded.file}), stored
        )
    return PictureUpload(stored=len(stored), skipped=skipped)


def _members(archive: zipfile.ZipFile) -> tuple[dict[str, zipfile.ZipInfo], list[str]]:
    """The pictures by their names without folders, and the other files' names."""
    files = [info for info in archive.infolist() if _base_name(info.filename)[:1] not in ("", ".")]
    if len(files) > MAX_FILES:
        raise TooLarge(f"The zip holds more than {MAX_FILES:,} files. Send it in parts.")
    if sum(info.file_size for info in files) > MAX_ZIP_BYTES:
        raise TooLarge(f"The zip unpacks to more than {MAX_ZIP_BYTES >> 20:,} MiB. Send it in parts.")
    members: dict[str, zipfile.ZipInfo] = {}
    skipped = []
    for info in files:
        name = _base_name(_stated_name(info))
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
    from app.formats.write import images

    total = 0
    for name, member in members.items():
        with _opened(archive, member) as source:
            total += (pixels := images.pixels(source))
        if pixels > MAX_PIXELS:
            raise _too_many_pixels(name)
        if total > MAX_ZIP_PIXELS:
            raise TooLarge(f"The zip holds more than {MAX_ZIP_PIXELS // 10**6:,} megapixels. Send it in parts.")


def _too_many_pixels(name: str) -> TooLarge:
    return TooLarge(f"{name!r} has more than {MAX_PIXELS // 10**6} megapixels. Scale it down.")


@contextmanager
def _opened(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    from app.formats.write import images

    try:
        with archive.open(member) as source:
            yield source
    except images.TooManyPixels:
        raise _too_many_pixels(member.filename) from None
    except (*images.UNREADABLE, zipfile.BadZipFile, zlib.error, NotImplementedError):
        raise BadInput(f"{member.filename!r} is damaged, or is not a picture. Nothing was stored.") from None


def _base_name(path: str) -> str:
    return unicodedata.normalize("NFC", re.split(r"[/\\]", path)[-1])


def _of(connection: Connection, dataset: str) -> Select[str, str]:
    ours = pictures.c.dataset_id == find(connection, datasets, dataset).id
    return select(pictures.c.name, pictures.c.file).where(ours).order_by(pictures.c.name)


def match_pictures(backend: Backend, dataset: str, images: Mapping[str, str | None]) -> dict[str, Picture]:
    """The picture of each item that has one, given each item's `image` attribute.

    It is the file that `image` names, whatever its folder, case and ending, or else the one named after the item.
    """
    with backend.db.read() as connection:
        uploaded = [Picture(*row) for row in connection.execute(_of(connection, dataset))]
    by_name = {picture.name: picture for picture in uploaded}
    by_stem = {PICTURE_ENDING.sub("", picture.name): picture for picture in uploaded}
    by_folded_stem = {stem.casefold(): picture for stem, picture in by_stem.items()}
    found = {}
    for item, image in images.items():
        first = (image or "").partition(SEVERAL)[0].strip()
        name = _base_name(unquote(first.partition("?")[0]) if "://" in first else first)
        named = by_name.get(name) or by_folded_stem.get(PICTURE_ENDING.sub("", name).casefold())
        if picture := named or by_stem.get(item):
            found[item] = picture
    return found


def list_pictures(backend: Backend, dataset: str, paging: Paging) -> Page[str]:
    with backend.db.read() as connection:
        return page_of(connection, _of(connection, dataset), paging, lambda row: row.name)


def delete_pictures(backend: Backend, dataset: str) -> None:
    """Housekeeping then removes their files."""
    with backend.db.write() as connection:
        connection.execute(
            delete(pictures).where(pictures.c.dataset_id == find_locked(connection, datasets, dataset).id)
        )


def read_picture(backend: Backend, dataset: str, name: str, *, thumbnail: bool = False) -> bytes:
    """Always a JPEG, whatever its name ends in."""
    from app.formats.write import images

    with backend.db.read() as connection:
        row = connection.execute(_of(connection, dataset).where(pictures.c.name == name)).first()
    if row is None:
        raise NotFound(f"Dataset {dataset!r} has no picture named {name!r}.")
    jpeg = b"".join(picture_content(backend, Picture(*row)))
    return images.as_jpeg(io.BytesIO(jpeg), THUMBNAIL_SIDE) if thumbnail else jpeg


def picture_content(backend: Backend, picture: Picture) -> Iterator[bytes]:
    with backend.files.read(f"{FOLDER}/{picture.file}") as file:
        yield file.read()
