"""What the console's pages read, beyond what the API serves. Nothing here grows with the number of customers."""

import shutil
import tempfile
from pathlib import Path
from typing import IO, get_args

from pydantic import BaseModel
from sqlalchemy import select

from app.engine.types import Kind
from app.formats.read.options import ReadOptions, TableName
from app.formats.read.report import Preview
from app.formats.read.table import preview
from app.services import jobs
from app.services.datasets import DatasetSettings
from app.services.editions import GroupProfile, flyers_of
from app.services.flyers import FlyerItem, find_flyer, open_edition
from app.services.records import Page, Paging, find, page_of
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.rows import View
from app.storage.tables import campaigns, datasets
from app.storage.tables import jobs as job_rows


class Sheet(BaseModel):
    """A flyer with every attribute of its items, whichever the campaign shows to readers."""

    profile: GroupProfile
    items: list[FlyerItem]


def _sheet(flyer: Record) -> Sheet:
    return Sheet.model_validate({"profile": {**flyer._mapping, **flyer.profile}, "items": flyer.entries})


def list_sheets(backend: Backend, name: str, number: int | None, paging: Paging) -> Page[Sheet]:
    with backend.db.read() as connection:
        _, edition = open_edition(connection, name, number)
        return page_of(connection, flyers_of(edition), paging, _sheet)


def first_flyers(backend: Backend, name: str) -> list[Sheet]:
    return list_sheets(backend, name, None, Paging(limit=3)).items


def get_sheet(backend: Backend, name: str, number: int, group: int) -> Sheet:
    with backend.db.read() as connection:
        _, edition = open_edition(connection, name, number)
        return _sheet(find_flyer(connection, edition, group))


def printed_titles(backend: Backend, name: str, numbers: list[int]) -> dict[str, str]:
    """The title, or else the id, of every item in these editions."""
    with backend.db.read() as connection:
        return {
            entry["item"]: entry["attributes"].get("title", entry["item"])
            for number in numbers
            for flyer in connection.execute(flyers_of(open_edition(connection, name, number)[1])).all()
            for entry in flyer.entries
        }


def dataset_kinds(backend: Backend) -> dict[str, Kind]:
    with backend.db.read() as connection:
        return {row.name: row.kind for row in connection.execute(select(datasets).order_by(datasets.c.name))}


def dataset_kind(backend: Backend, name: str) -> Kind:
    with backend.db.read() as connection:
        return find(connection, datasets, name).kind


def campaign_names(backend: Backend) -> list[str]:
    with backend.db.read() as connection:
        return list(connection.scalars(select(campaigns.c.name)))


def attribute_names(backend: Backend, name: str) -> dict[TableName, list[str]]:
    with backend.db.read() as connection:
        dataset = find(connection, datasets, name)
        return {
            table: View(dataset, dataset.revision, table).extra_columns(connection) for table in get_args(TableName)
        }


def last_job(backend: Backend, dataset: str, kind: str, subject: str, **wanted: str) -> jobs.Job | None:
    with backend.db.read() as connection:
        dataset_id = find(connection, datasets, dataset).id
        query = select(job_rows).filter_by(dataset_id=dataset_id, kind=kind, subject=subject, **wanted)
        row = connection.execute(query.order_by(job_rows.c.id.desc()).limit(1)).first()
    return jobs.show(row) if row else None


def preview_alone(file: IO[bytes], options: ReadOptions, settings: DatasetSettings | None) -> Preview:
    """How a file would be read into a dataset that does not exist yet. Without settings, its columns tell the kind."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "upload"
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return preview(path, options, settings.kind if settings else None)
