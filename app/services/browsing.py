"""What the console's pages read, beyond what the API serves.

Only a comparison and an effect take a pass over the customers, and those are cached until their inputs change.
"""

import shutil
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any, get_args

from pydantic import BaseModel
from sqlalchemy import Connection, select

from app.engine.types import Kind
from app.errors import NotFound
from app.formats.read.options import ReadOptions, TableName
from app.formats.read.report import Preview
from app.formats.read.table import preview
from app.formats.write.flyers import PrintSettings
from app.services.common.records import Page, Paging, by_id, find, page_of
from app.services.datasets.datasets import DatasetSettings
from app.services.datasets.imports import Mode
from app.services.datasets.pictures import Picture, match_pictures
from app.services.datasets.rows import View
from app.services.editions.comparison import Comparison, compare
from app.services.editions.editions import GroupProfile, cache_space, flyers_of, print_settings
from app.services.editions.effect import Effect, Period, measure_effect
from app.services.editions.flyers import FlyerItem, find_flyer, open_edition
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.database import Record
from app.storage.tables import campaigns, classifiers, datasets
from app.storage.tables import jobs as job_rows


class Sheet(BaseModel):
    """A flyer with every attribute of its items, whichever the campaign shows to readers."""

    profile: GroupProfile
    items: list[FlyerItem]
    pictures: dict[str, Picture] = {}  # by item
    layout: PrintSettings = PrintSettings()


def _sheet(flyer: Record) -> Sheet:
    return Sheet.model_validate({"profile": {**flyer._mapping, **flyer.profile}, "items": flyer.entries})


def _add_look(backend: Backend, campaign: Record, edition: Record, sheets: list[Sheet]) -> None:
    images = {entry.item: entry.attributes.get("image") for sheet in sheets for entry in sheet.items}
    pictures = match_pictures(backend, campaign, edition, images)
    layout = print_settings(campaign, edition).print
    for sheet in sheets:
        sheet.pictures, sheet.layout = pictures, layout


def list_sheets(backend: Backend, name: str, number: int | None, paging: Paging) -> Page[Sheet]:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        page = page_of(connection, flyers_of(edition), paging, _sheet)
    _add_look(backend, campaign, edition, page.items)
    return page


def get_sheet(backend: Backend, name: str, number: int, group: int) -> Sheet:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        sheet = _sheet(find_flyer(connection, edition, group))
    _add_look(backend, campaign, edition, [sheet])
    return sheet


def printed_titles(backend: Backend, name: str, numbers: list[int]) -> dict[str, str]:
    """The title, or else the id, of every item in these editions."""
    with backend.db.read() as connection:
        return {
            entry["item"]: entry["attributes"].get("title", entry["item"])
            for number in numbers
            for flyer in connection.execute(flyers_of(open_edition(connection, name, number)[1])).all()
            for entry in flyer.entries
        }


def cached_comparison(backend: Backend, name: str, number: int, against: int) -> Comparison:
    """It counts the customers who moved, and names none."""
    with backend.db.read() as connection:
        space, other = (cache_space(open_edition(connection, name, each)[1]) for each in (number, against))

    def make() -> bytes:
        return compare(backend, name, number, against, Paging(limit=0)).model_dump_json().encode()

    return Comparison.model_validate_json(cached_one(backend.cache, space, f"changes:{other}".encode(), make))


def cached_effect(backend: Backend, name: str, number: int, period: Period) -> Effect:
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        key = f"effect:{by_id(connection, datasets, campaign.dataset_id).revision}:{period.model_dump_json()}"

    def make() -> bytes:
        return measure_effect(backend, name, number, period).model_dump_json().encode()

    return Effect.model_validate_json(cached_one(backend.cache, cache_space(edition), key.encode(), make))


def dataset_kinds(backend: Backend) -> dict[str, Kind]:
    with backend.db.read() as connection:
        return {row.name: row.kind for row in connection.execute(select(datasets).order_by(datasets.c.name))}


def dataset_kind(backend: Backend, name: str) -> Kind:
    with backend.db.read() as connection:
        return find(connection, datasets, name).kind


def campaign_names(backend: Backend) -> list[str]:
    with backend.db.read() as connection:
        return list(connection.scalars(select(campaigns.c.name)))


def classifier_names(backend: Backend) -> list[str]:
    with backend.db.read() as connection:
        return list(connection.scalars(select(classifiers.c.name)))


def attribute_names(backend: Backend, name: str) -> dict[TableName, list[str]]:
    with backend.db.read() as connection:
        dataset = find(connection, datasets, name)
        return {
            table: View(dataset, dataset.revision, table).extra_columns(connection) for table in get_args(TableName)
        }


@dataclass(frozen=True)
class Study:
    """The newest job of a kind and what it was asked, with the newest result, which may be an earlier job's."""

    job: jobs.Job | None
    asked: dict[str, Any]
    result: dict[str, Any] | None
    tested_at: datetime | None


def last_study(backend: Backend, dataset: str, kind: str, subject: str) -> Study:
    with backend.db.read() as connection:
        newest = _newest(connection, dataset, kind=kind, subject=subject)
        done = _newest(connection, dataset, kind=kind, subject=subject, state="succeeded")
    return Study(
        job=jobs.show(newest) if newest else None,
        asked=newest.arguments if newest else {},
        result=done.result if done else None,
        tested_at=jobs.show(done).started_at if done else None,
    )


def last_job(backend: Backend, dataset: str, kind: str, subject: str) -> jobs.Job | None:
    with backend.db.read() as connection:
        row = _newest(connection, dataset, kind=kind, subject=subject)
    return jobs.show(row) if row else None


def _newest(connection: Connection, dataset: str, **wanted: str) -> Record | None:
    query = select(job_rows).filter_by(
        dataset_id=find(connection, datasets, dataset).id, subject_deleted=False, **wanted
    )
    return connection.execute(query.order_by(job_rows.c.id.desc()).limit(1)).first()


def import_request(backend: Backend, uid: str) -> tuple[str, ReadOptions, Mode]:
    """The dataset, options and mode that an import job was given."""
    with backend.db.read() as connection:
        job = connection.execute(select(job_rows).filter_by(uid=uid, kind="import")).first()
    if job is None:
        raise NotFound(f"There is no import job {uid!r}.")
    return job.subject, ReadOptions(**job.arguments["options"]), job.arguments["mode"]


def preview_alone(file: IO[bytes], options: ReadOptions, settings: DatasetSettings | None) -> Preview:
    """How a file would be read into a dataset that does not exist yet. Without settings, its columns tell the kind."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "upload"
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        return preview(path, options, settings.kind if settings else None)
