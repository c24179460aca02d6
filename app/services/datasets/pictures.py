"""A dataset's pictures: upload them as a zip, find each item's, and read one. No URL is ever fetched."""

import hashlib
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO
from urllib.parse import unquote

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Select, delete, select

from app.errors import NotFound
from app.formats.write.archive import zip_chunks
from app.formats.write.flyers import PICTURE_ENDING, base_name
from app.services.common.records import Page, Paging, find, find_locked, page_of
from app.services.datasets.rows import SEVERAL
from app.storage.backend import Backend
from app.storage.database import Record, upsert
from app.storage.tables import datasets, locked_pictures, pictures

FOLDER = "pictures"
MAX_ZIP_BYTES = 2**30  # packed, and unpacked
SIDES = (400, 640, 1200)  # in pixels; 1200 are 10 cm at 300 dpi


@dataclass(frozen=True)
class Picture:
    name: str  # as it was uploaded
    file: str  # a digest of its content

    @property
    def print_name(self) -> str:
        """Safe in any file system and in any cell, which an uploaded name may not be."""
        return f"picture-{self.file}.jpg"


class PictureUpload(BaseModel):
    stored: int
    skipped: list[str] = Field(description="Files that are not named like pictures.", examples=[["notes.txt"]])


def upload_pictures(backend: Backend, dataset: str, file: IO[bytes]) -> PictureUpload:
    """All or nothing. A picture replaces an earlier one of the same name."""
    from app.formats.write.picture_zip import PictureZip  # Pillow takes a while to import

    with backend.db.read() as connection:
        find(connection, datasets, dataset)
    archive = PictureZip(file, MAX_ZIP_BYTES)
    stored = [{"name": name, "file": _store(backend, jpegs)} for name, jpegs in archive.converted(SIDES)]
    with backend.db.write() as connection:
        new = upsert(connection, pictures).values(dataset_id=find_locked(connection, datasets, dataset).id)
        connection.execute(
            new.on_conflict_do_update(index_elements=["dataset_id", "name"], set_={"file": new.excluded.file}), stored
        )
    return PictureUpload(stored=len(stored), skipped=archive.skipped)


def _store(backend: Backend, jpegs: dict[int, bytes]) -> str:
    """One file for all sizes: a zip whose members are named by their longest side."""
    digest = hashlib.sha256(jpegs[max(jpegs)]).hexdigest()[:24]
    with backend.files.write(f"{FOLDER}/{digest}") as file:
        file.writelines(zip_chunks({f"{side}.jpg": [jpeg] for side, jpeg in jpegs.items()}))
    return digest


def _of(connection: Connection, dataset: str) -> Select[str, str]:
    ours = pictures.c.dataset_id == find(connection, datasets, dataset).id
    return select(pictures.c.name, pictures.c.file).where(ours).order_by(pictures.c.name)


def match_pictures(
    backend: Backend, campaign: Record, edition: Record, images: Mapping[str, str | None]
) -> dict[str, Picture]:
    """The picture of each item that has one, given each item's `image` attribute.

    It is the file that `image` names, whatever its folder, case and ending, or else the one named after the item.
    """
    frozen = select(*locked_pictures.c["name", "file"]).filter_by(edition_id=edition.id).order_by("name")
    with backend.db.read() as connection:
        query = frozen if edition.locked else _of(connection, campaign.settings["dataset"])
        uploaded = [Picture(*row) for row in connection.execute(query)]
    by_name = {picture.name: picture for picture in uploaded}
    by_stem = {PICTURE_ENDING.sub("", picture.name): picture for picture in uploaded}
    by_folded_stem = {stem.casefold(): picture for stem, picture in by_stem.items()}
    found = {}
    for item, image in images.items():
        first = (image or "").partition(SEVERAL)[0].strip()
        name = base_name(unquote(first.partition("?")[0]) if "://" in first else first)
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


def read_picture(backend: Backend, dataset: str, name: str, *, thumbnail: bool = False, file: str = "") -> bytes:
    """Always a JPEG, whatever its name ends in. `file` asks for the content that a locked edition keeps."""
    with backend.db.read() as connection:
        frozen = select(*locked_pictures.c["name", "file"]).filter_by(name=name, file=file)
        row = connection.execute(frozen).first() if file else None
        row = row or connection.execute(_of(connection, dataset).where(pictures.c.name == name)).first()
    if row is None:
        raise NotFound(f"Dataset {dataset!r} has no picture named {name!r}.")
    return b"".join(picture_content(backend, Picture(*row), SIDES[0] if thumbnail else SIDES[-1]))


def picture_content(backend: Backend, picture: Picture, pixels: int) -> Iterator[bytes]:
    """The smallest size with this many pixels a side, or else the largest."""
    side = next((side for side in SIDES if side >= pixels), SIDES[-1])
    with backend.files.read(f"{FOLDER}/{picture.file}") as file, zipfile.ZipFile(file) as sizes:
        yield sizes.read(f"{side}.jpg")
