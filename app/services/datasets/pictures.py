"""A dataset's pictures: upload them, find each item's, and read one. No URL is ever fetched."""

import hashlib
import io
import threading
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import unquote

from cachetools import LRUCache, cached
from pydantic import BaseModel, Field
from sqlalchemy import CompoundSelect, Select, delete, insert, literal, select, union
from sqlalchemy.orm import Session

from app.errors import NotFound
from app.formats.read.matching import is_almost_nothing
from app.formats.read.options import Ambiguous
from app.formats.write.archive import zip_chunks
from app.formats.write.flyers import LOGO, PICTURE_ENDING, base_name
from app.services.common.folders import HOUR, Folder
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked
from app.services.datasets.attributes import SEVERAL
from app.services.datasets.destination import destination_of
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import load_vocabulary
from app.storage.backend import Backend
from app.storage.database import upsert
from app.storage.tables import DatasetRow, EditionRow, HandedPictureRow, LockedPictureRow, PictureFileRow, PictureRow
lazy from app.formats.write.images import size_of
lazy from app.formats.write.picture_zip import PictureZip, zip_of  # Pillow takes a while to import

MAX_ZIP_BYTES = 2**30  # packed, and unpacked
SIDES = (400, 640, 1200)  # in pixels; 1200 are 10 cm at 300 dpi


def _in_use() -> CompoundSelect[str, str]:
    return union(*(select(model.file, model.name) for model in (PictureRow, LockedPictureRow, HandedPictureRow)))


def _required_files(session: Session) -> dict[str, str]:
    return {f"{FOLDER.name}/{file}": f"picture {name!r}" for file, name in session.execute(_in_use())}


FOLDER = Folder("pictures", lambda: select(_in_use().subquery().c.file), _required_files)


@dataclass(frozen=True)
class Picture:
    name: str  # as it was uploaded
    file: str  # a digest of its content

    @property
    def print_name(self) -> str:
        """A name that is safe in any file system and in any cell. The uploaded name may not be."""
        return f"picture-{self.file}.jpg"


class PictureUpload(BaseModel):
    stored: int
    matched: int | None = Field(description="How many belong to an item. Null if the dataset has no items yet.")
    skipped: list[str] = Field(description="Files that are not named like pictures.", examples=[["notes.txt"]])


def upload_pictures(
    backend: Backend, dataset: str, file: IO[bytes], new_ids: bool = False, file_name: str = ""
) -> PictureUpload:
    """A zip, or one picture. All or nothing. A picture replaces an earlier one of the same name."""
    with backend.db.read() as session:
        row = find(session, DatasetRow, dataset)
    archive = PictureZip(zip_of(file, file_name) if PICTURE_ENDING.search(file_name) else file, MAX_ZIP_BYTES)
    matched = _count_matches(backend, row, archive.names, new_ids)
    stored = [{"name": name, "file": _store(backend, jpegs)} for name, jpegs in archive.converted(SIDES)]
    with backend.db.write() as session:
        new = upsert(session, PictureRow).values(dataset_id=find_locked(session, DatasetRow, dataset).id)
        replacing = new.on_conflict_do_update(index_elements=["dataset_id", "name"], set_={"file": new.excluded.file})
        session.execute(replacing, stored)
    return PictureUpload(stored=len(stored), matched=matched, skipped=archive.skipped)


def _count_matches(backend: Backend, dataset: DatasetRow, names: list[str], new_ids: bool) -> int | None:
    ids = destination_of(backend, dataset).ids.all("item")
    if ids.is_empty():
        return None
    listed = load_vocabulary(backend, TableView.current(dataset, "items"))
    images = dict.fromkeys(ids) | dict(zip(listed.ids, listed.attributes.get("image", []), strict=False))
    matched = len(set(_by_item([Picture(name, "") for name in names], images).values()))
    names = [name for name in names if not name.casefold().startswith(LOGO)]  # a logo belongs to no item
    if names and is_almost_nothing(matched, len(names), len(ids)) and not new_ids:
        example = next(filter(None, images.values()), f"{ids[0]}.jpg")
        raise Ambiguous(
            f"{matched:,} of the {len(names):,} pictures belong to an item. They are named like {names[0]!r}, where "
            f"an item's id or `image` asks for {example[:200]!r}. Rename them, unless their items are still to come.",
            "new_ids",
            ["true"],
        )
    return matched


def _store(backend: Backend, jpegs: dict[int, bytes]) -> str:
    """Store all sizes as one zip, whose members are named by their longest side."""
    digest = hashlib.sha256(jpegs[max(jpegs)]).hexdigest()[:24]
    with backend.db.write() as session:
        session.execute(upsert(session, PictureFileRow).values(file=digest).on_conflict_do_nothing())
    with backend.files.write(f"{FOLDER.name}/{digest}") as file:
        file.writelines(zip_chunks({f"{side}.jpg": [jpeg] for side, jpeg in jpegs.items()}))
    return digest


def _of(dataset_id: int) -> Select[PictureRow]:
    return select(PictureRow).filter_by(dataset_id=dataset_id).order_by(PictureRow.name)


def freeze_pictures(session: Session, edition: EditionRow) -> None:
    present = select(literal(edition.id), PictureRow.name, PictureRow.file)
    present = present.where(PictureRow.dataset_id == edition.campaign.dataset_id)
    session.execute(insert(LockedPictureRow).from_select(["edition_id", "name", "file"], present))


def unfreeze_pictures(session: Session, edition: EditionRow) -> None:
    session.execute(delete(LockedPictureRow).filter_by(edition_id=edition.id))


def match_pictures(backend: Backend, edition: EditionRow, images: Mapping[str, str | None]) -> dict[str, Picture]:
    """The picture of each item that has one, given each item's `image` attribute.

    It is the file that `image` names, whatever its folder, case and ending, or else the one named after the item.
    """
    frozen = select(LockedPictureRow).filter_by(edition_id=edition.id).order_by(LockedPictureRow.name)
    query: Select[Any] = frozen if edition.locked else _of(edition.campaign.dataset_id)
    with backend.db.read() as session:
        return _by_item([Picture(row.name, row.file) for row in session.scalars(query)], images)


def _by_item(uploaded: list[Picture], images: Mapping[str, str | None]) -> dict[str, Picture]:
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
    with backend.db.read() as session:
        return paging.of_query(session, _of(find(session, DatasetRow, dataset).id), lambda row: row.name)


def delete_pictures(backend: Backend, dataset: str) -> None:
    """Pruning then removes their files."""
    with backend.db.write() as session:
        session.execute(delete(PictureRow).filter_by(dataset_id=find_locked(session, DatasetRow, dataset).id))


def prune_pictures(backend: Backend) -> None:
    """A file is written before its picture's row, so a new one is left alone for an hour."""
    with backend.db.read() as session:
        unused = session.scalars(select(PictureFileRow.file).where(PictureFileRow.file.not_in(FOLDER.kept()))).all()
    for file in unused:
        if backend.files.age(f"{FOLDER.name}/{file}") > HOUR:
            backend.files.delete(f"{FOLDER.name}/{file}")
            with backend.db.write() as session:
                session.execute(delete(PictureFileRow).filter_by(file=file))


def read_picture(backend: Backend, dataset: str, name: str, *, thumbnail: bool = False) -> bytes:
    """Always a JPEG, whatever its name ends in."""
    with backend.db.read() as session:
        row = session.scalar(_of(find(session, DatasetRow, dataset).id).filter_by(name=name))
    if row is None:
        raise NotFound(f"Dataset {dataset!r} has no picture named {name!r}.")
    return b"".join(picture_content(backend, Picture(row.name, row.file), SIDES[0] if thumbnail else SIDES[-1]))


def picture_content(backend: Backend, picture: Picture, pixels: int) -> Iterator[bytes]:
    """The smallest size with this many pixels a side, or else the largest."""
    side = next((side for side in SIDES if side >= pixels), SIDES[-1])
    with backend.files.read(f"{FOLDER.name}/{picture.file}") as file, zipfile.ZipFile(file) as sizes:
        yield sizes.read(f"{side}.jpg")


@cached(LRUCache(50_000), key=lambda backend, picture: picture.file, lock=threading.Lock())
def picture_size(backend: Backend, picture: Picture) -> tuple[int, int]:
    """The width and height of its largest copy, in pixels."""
    return size_of(io.BytesIO(b"".join(picture_content(backend, picture, SIDES[-1]))))
