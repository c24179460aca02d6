"""Create, read, export and delete datasets."""

import secrets
from collections.abc import Iterator, Sequence
from functools import cache
from typing import IO, Self, get_args
from zoneinfo import available_timezones

import polars as pl
from babel import Locale, UnknownLocaleError
from babel.numbers import is_currency
from pydantic import BaseModel, Field, field_validator, model_validator
from sqlalchemy import Select, func, select, update
from sqlalchemy.orm import Session

from app.engine.types import Kind
from app.errors import Conflict
from app.formats.read.options import RECEIPT_COLUMNS, TableName
from app.formats.write.tables import beside, write_parquet
from app.services.common.fields import Number, Strict
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked, refresh_editions
from app.services.datasets import attributes, tallies
from app.services.datasets.attributes import decoded
from app.services.datasets.customers import known_columns
from app.services.datasets.ids import ID_ROWS, read_ids
from app.services.datasets.interactions import Interactions
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import within_keys
from app.services.jobs import queue
from app.storage.backend import Backend
from app.storage.bulk import LAST_KEY, is_among
from app.storage.database import upsert
from app.storage.faults import if_stores_allow
from app.storage.tables import CampaignRow, ClassifierRow, DatasetRow, GenerationRow, ImportRow
from app.storage.tables import attributes as attribute_rows

VALUE_NAMES = {"ratings": "rating", "purchases": "quantity"}


class DatasetSettings(Strict):
    kind: Kind = Field(examples=["purchases"])
    scale: tuple[Number, Number] | None = Field(
        None, description="The lowest and highest rating. Others are refused.", examples=[None]
    )
    currency: str | None = Field(
        None, description="ISO 4217. By default, the first that a file names.", examples=["GBP"]
    )
    locale: str | None = Field(
        None,
        max_length=40,
        description="How prices are written. By default, as where the currency is.",
        examples=["en_GB"],
    )
    time_zone: str | None = Field(
        None,
        description="Where days begin, and times with no offset are read. By default, UTC.",
        examples=["Europe/London"],
    )

    @field_validator("currency")
    @classmethod
    def _known_currency(cls, code: str | None) -> str | None:
        if code and not is_currency(code.upper()):
            raise ValueError("give a currency's code, such as GBP, EUR or USD")
        return code.upper() if code else None

    @field_validator("locale")
    @classmethod
    def _known_locale(cls, name: str | None) -> str | None:
        try:
            return str(Locale.parse(name.replace("-", "_"))) if name else None
        except ValueError, UnknownLocaleError:
            raise ValueError("give a language and country, such as en_GB or de_DE") from None

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name and name not in time_zones():
            raise ValueError("give the name of a time zone, such as Europe/London")
        return name or None

    @model_validator(mode="after")
    def _usable_scale(self) -> Self:
        if self.scale and (self.kind != "ratings" or self.scale[0] >= self.scale[1]):
            raise ValueError("scale is for ratings, and runs from the lowest to a higher one, such as [1, 5]")
        return self


class Counts(BaseModel):
    users: int = Field(description="Those with an interaction or a row of attributes.", examples=[6040])
    items: int = Field(examples=[3706])
    interactions: int = Field(examples=[1000209])


class DatasetSummary(BaseModel, from_attributes=True):
    name: str = Field(examples=["shop"])
    kind: Kind
    scale: tuple[float, float] | None
    currency: str | None
    locale: str | None
    time_zone: str | None
    revision: int = Field(description="Rises with every import, post, undo, suppression and erasure.")


class Dataset(DatasetSummary, Counts):
    pass


@cache
def time_zones() -> list[str]:
    return sorted(name for name in available_timezones() if name not in ("Factory", "localtime"))


def put_dataset(backend: Backend, name: str, settings: DatasetSettings) -> Dataset:
    """A currency, locale or time zone that is not given stays as it is."""
    with backend.db.write() as session:
        new = upsert(session, DatasetRow).values(name=name, salt=secrets.token_bytes(16), kind=settings.kind)
        if created := session.scalar(new.on_conflict_do_nothing().returning(DatasetRow.id)):
            session.add(GenerationRow(dataset_id=created))
        dataset = find_locked(session, DatasetRow, name)
        if dataset.kind != settings.kind:
            raise Conflict(f"Dataset {name!r} holds {dataset.kind}. Delete it first, or use another name.")
        dataset.scale = settings.scale
        given = settings.model_dump(include={"currency", "locale", "time_zone"}, exclude_unset=True)
        if (given.get("time_zone", dataset.time_zone) or "UTC") != (dataset.time_zone or "UTC"):
            _require_no_local_times(session, dataset)
        if any(getattr(dataset, field) != value for field, value in given.items()):
            refresh_editions(session, dataset)
        for field, value in given.items():
            setattr(dataset, field, value)
    return get_dataset(backend, name)


def local_time_imports(session: Session, dataset: DatasetRow) -> list[int]:
    """Those whose times were read in the dataset's zone."""
    files = select(ImportRow).where(TableView.current(dataset).condition, ImportRow.report.is_not(None))
    return [each.id for each in session.scalars(files) if each.report and each.report["layout"].get("local_times")]


def _require_no_local_times(session: Session, dataset: DatasetRow) -> None:
    """They would fall on other days, and count twice if their file were sent again."""
    if uid := queue.unfinished_import(session, dataset.id):
        raise Conflict(f"Import job {uid} reads times in the present zone. Wait for it, or cancel it.")
    if local := local_time_imports(session, dataset):
        raise Conflict(
            f"The times of import {local[0]} have no offset, and were read in {dataset.time_zone or 'UTC'}. "
            "Undo the imports of such files, set the time zone, and import them again."
        )


def get_dataset(backend: Backend, name: str) -> Dataset:
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
    return Dataset(**dict(DatasetSummary.model_validate(dataset)), **dict(counts_of(backend, dataset)))


def get_summary(backend: Backend, name: str) -> DatasetSummary:
    with backend.db.read() as session:
        return DatasetSummary.model_validate(find(session, DatasetRow, name))


def list_datasets(backend: Backend, paging: Paging) -> Page[DatasetSummary]:
    with backend.db.read() as session:
        return paging.of_query(session, select(DatasetRow).order_by(DatasetRow.name), DatasetSummary.model_validate)


def dataset_kinds(backend: Backend) -> dict[str, Kind]:
    with backend.db.read() as session:
        return {row.name: row.kind for row in session.scalars(select(DatasetRow).order_by(DatasetRow.name))}


def attribute_names(backend: Backend, name: str) -> dict[TableName, list[str]]:
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
        return {table: known_columns(session, TableView.current(dataset, table)) for table in get_args(TableName)}


def counts_of(backend: Backend, dataset: DatasetRow) -> Counts:
    if dataset.counts:
        return Counts(**dataset.counts)
    view = TableView.current(dataset)
    with backend.db.read() as session:
        generation = view.generation(session).id
        users, items = (
            _count(session, view.of(table), tallies.keys(generation, table)) for table in ("users", "items")
        )
        counts = Counts(users=users, items=items, interactions=tallies.lines_in(session, generation))
    with if_stores_allow(), backend.db.write() as session:
        unchanged = update(DatasetRow).filter_by(id=dataset.id, revision=dataset.revision)
        session.execute(unchanged.values(counts=counts.model_dump()))
    return counts


def _count(session: Session, view: TableView, with_lines: Select[int]) -> int:
    """How many have a line or a row of attributes."""
    tallied = with_lines.where(with_lines.selected_columns.key == attribute_rows.c.owner_key).exists()
    only_listed = attributes.owners(view).where(~tallied).distinct()
    return sum(
        session.scalars(select(func.count()).select_from(each.subquery())).one() for each in (with_lines, only_listed)
    )


def customers_with_rows(session: Session, dataset: DatasetRow, keys: Sequence[int]) -> set[int]:
    """Return the keys of the customers who have an interaction or a row of attributes."""
    view = TableView.current(dataset)
    found = set(tallies.among(session, view.generation(session).id, keys))
    listed = attributes.owners(view.of("users")).where(is_among(session, attribute_rows.c.owner_key, keys))
    return found.union(session.scalars(listed))


def export_table(backend: Backend, name: str, table: TableName, file: IO[bytes]) -> None:
    """Write Parquet that imports again without loss. Suppressed customers are left out, as from every export."""
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
    view = TableView.current(dataset, table)
    write_parquet(
        {"interactions": _interaction_frames, "offers": _offer_frames}.get(table, _attribute_frames)(backend, view),
        file,
    )


def _ids(backend: Backend, view: TableView, table: str) -> pl.DataFrame:
    with backend.db.read() as session:
        ids = read_ids(session, ID_ROWS[table], view.dataset)
    usable = ids.filter(pl.col("suppressed_at").is_null()) if table == "users" else ids
    return usable.select("key", pl.col("id").alias(table.removesuffix("s")))


def _interaction_frames(backend: Backend, view: TableView) -> Iterator[pl.DataFrame]:
    users, items = (_ids(backend, view, table) for table in ID_ROWS)
    with backend.db.read() as session:
        stored = Interactions(view, view.generation(session))
    names, typed = stored.generation.columns, stored.present(RECEIPT_COLUMNS)
    extras = [name for name in names if name not in typed]
    for lines in stored.slices(backend.db, [*typed, "extra"]):
        lines = lines.sort("customer_key", "timestamp", "item_key", "value")
        named = lines.join(
            within_keys(users, lines["customer_key"]), left_on="customer_key", right_on="key", maintain_order="left"
        )
        named = named.join(items, left_on="item_key", right_on="key", maintain_order="left")
        fixed = named.select("user", "item", pl.col("value").alias(VALUE_NAMES[view.dataset.kind]), "timestamp")
        if zone := view.dataset.time_zone:
            fixed = fixed.with_columns(pl.col("timestamp").dt.replace_time_zone("UTC").dt.convert_time_zone(zone))
        columns = named[typed].to_dict() | (
            named.select(decoded(extras)).to_series().struct.unnest().to_dict() if extras else {}
        )
        yield beside(fixed, {name: columns[name] for name in names})


def _attribute_frames(backend: Backend, view: TableView) -> Iterator[pl.DataFrame]:
    ids = _ids(backend, view, view.table_name)
    with backend.db.read() as session:
        for keys in attributes.ranges_over(ids["key"]):
            owners, values = attributes.read_attributes(session, view, keys)
            named = owners.to_frame("key").with_row_index().join(within_keys(ids, owners), on="key").sort("key")
            yield beside(named.drop("key", "index"), {name: column[named["index"]] for name, column in values.items()})


def _offer_frames(backend: Backend, view: TableView) -> Iterator[pl.DataFrame]:
    """Without the rows that a later file has corrected."""
    with backend.db.read() as session:
        names = list(dict.fromkeys([*view.extra_columns(session), "price", "starts", "ends"]))
        rows = attributes.read_rows(session, view, (0, LAST_KEY), names)
    offer = ["owner_key", *(pl.col("extra").struct.field(name) for name in ("starts", "ends"))]
    rows = rows.filter(pl.col("shown_at") == pl.max("shown_at").over(offer)).sort(offer)
    named = rows.join(_ids(backend, view, "items"), left_on="owner_key", right_on="key", maintain_order="left")
    yield beside(named.select("item"), named["extra"].struct.unnest().to_dict())


def delete_dataset(backend: Backend, name: str) -> None:
    with backend.db.write() as session:
        dataset = find_locked(session, DatasetRow, name)
        for model in (CampaignRow, ClassifierRow):
            if used_by := session.scalars(select(model.name).filter_by(dataset_id=dataset.id)).all():
                raise Conflict(f"Delete the {model.__tablename__} that use this dataset first: {', '.join(used_by)}.")
        # Its imports stay behind with no dataset, and pruning removes their rows a batch at a time.
        session.execute(update(ImportRow).filter_by(dataset_id=dataset.id).values(sweep_after=0))
        session.delete(dataset)
