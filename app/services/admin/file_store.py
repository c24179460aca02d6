"""Which database a file store belongs to, and whether it has all of that database's files."""

import json
import zipfile
from contextlib import suppress
from pathlib import PurePath
from typing import Any

import polars as pl
from sqlalchemy.orm import Session

from app.errors import Conflict
from app.services.classifiers import classifiers
from app.services.common.folders import OWNER_FILE, Identity, foreign_store, identity_of, owner_of, require_own_store
from app.services.datasets import pictures
from app.services.datasets.imports import UPLOADS
from app.services.editions import files
from app.services.jobs import parts
from app.storage.backend import Backend
from app.storage.files import FileStore

FOLDERS = (files.FOLDER, classifiers.FOLDER, pictures.FOLDER, parts.FOLDER, UPLOADS)


def required_files(session: Session) -> dict[str, str]:
    """The path of each file that editions, classifiers and pictures consist of, with what it belongs to."""
    return {path: owner for folder in FOLDERS for path, owner in folder.required(session).items()}


def missing_files(session: Session, store: FileStore) -> dict[str, str]:
    return {path: owner for path, owner in required_files(session).items() if not _is_whole(store, path)}


def _is_whole(store: FileStore, path: str) -> bool:
    """Each format is read from its end, so a file that was cut short does not open. Models and pictures are zips."""
    read: Any = {".json": json.load, ".parquet": pl.read_parquet_schema}.get(PurePath(path).suffix, zipfile.ZipFile)
    with (
        suppress(FileNotFoundError, ValueError, zipfile.BadZipFile, pl.exceptions.PolarsError),
        store.read(path) as file,
    ):
        read(file)
        return True
    return False


def lacking(subject: str, missing: dict[str, str], advice: str) -> Conflict:
    owners = list(dict.fromkeys(missing.values()))
    more = f" and {len(owners) - 5:,} more" if len(owners) > 5 else ""
    example = next(iter(missing))
    return Conflict(f"{subject} lacks whole files of {', '.join(owners[:5])}{more}, such as {example}. {advice}")


def claim_store(backend: Backend, incomplete: bool = False) -> None:
    """Refuse a store that is another database's. One with no owner yet becomes this one's, if it has its files."""
    store = backend.files
    with backend.db.read() as session:
        if owner_of(store) is None and _names_its_files(session, store):
            required = required_files(session)
            if required and not incomplete and not any(store.names(folder.name) for folder in FOLDERS):
                advice = "Name the right data folder or store. If it is lost, run `flyerkit migrate --incomplete`."
                raise lacking(f"The file store, {store.location},", required, advice)
            store.write_json(OWNER_FILE, identity_of(session).model_dump())
    require_own_store(backend)


def take_over_store(backend: Backend, backup: Session) -> None:
    """Give the store to a database that is about to be restored from `backup`, unless it is another service's."""
    with backend.db.read() as session:
        ours = Identity(service=identity_of(backup).service, database=identity_of(session).database)
        owner = owner_of(backend.files)
    is_ours = owner and (owner.service == ours.service or owner.database == ours.database)
    if not is_ours and not _names_its_files(backup, backend.files):
        raise foreign_store(backend.files)
    backend.files.write_json(OWNER_FILE, ours.model_dump())


def _names_its_files(session: Session, store: FileStore) -> bool:
    """Whether the store is empty or holds a file of this database. If it holds editions, only those count."""
    held = {folder: names for folder in FOLDERS if (names := set(store.names(folder.name)))}
    deciding = [files.FOLDER] if files.FOLDER in held else held
    return not held or any(held[folder] & set(session.scalars(folder.kept())) for folder in deciding)
