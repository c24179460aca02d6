"""Create, read, export and delete datasets."""

import secrets
from collections.abc import Iterator
from typing import IO, Self, get_args

import polars as pl
from pydantic import BaseModel, Field, model_validator
from sqlalchemy import select, update

from app.engine.types import Kind
from app.errors import Conflict
from app.formats.read.options import TableName
from app.formats.write.tables import beside, write_parquet
from app.services.common.fields import Number, Strict
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, find_locked
from app.services.datasets import rows
from app.services.datasets.data_end import count_by_day
from app.services.datasets.ids import ID_ROWS, read_ids
from app.services.datasets.rows import TableView
from app.storage.backend import Backend
from app.storage.database import upsert
from app.storage.faults import if_stores_allow
from app.storage.tables import CampaignRow, ClassifierRow, DatasetRow, ImportRow

VALUE_NAMES = {"ratings": "rating", "purchases": "quantity"}


class DatasetSettings(Strict):
    kind: Kind = Field(examples=["purchases"])
    scale: tuple[Number, Number] | None = Field(
        None, description="The lowest and highest rating. Others are refused.", examples=[None]
    )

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
    revision: int = Field(description="Rises with every import, post, undo, suppression and erasure.")


class Dataset(DatasetSummary, Counts):
    pass


def put_dataset(backend: Backend, name: str, settings: DatasetSettings) -> Dataset:
    with backend.db.write() as session:
        new = upsert(session, DatasetRow).values(name=name, salt=secrets.token_bytes(16), kind=settings.kind)
        session.execute(new.on_conflict_do_nothing())
        dataset = find_locked(session, DatasetRow, name)
        if dataset.kind != settings.kind:
            raise Conflict(f"Dataset {name!r} holds {dataset.kind}. Delete it first, or use another name.")
        dataset.scale = settings.scale
    return get_dataset(backend, name)


def get_dataset(backend: Backend, name: str) -> Dataset:
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
    return Dataset(**dict(DatasetSummary.model_validate(dataset)), **dict(counts_of(backend, dataset)))


def get_summary(backend: Backend, name: str) -> DatasetSummary:
    """With the counts only if they are stored, since counting takes a pass over all rows."""
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
    summary = DatasetSummary.model_validate(dataset)
    return Dataset(**dict(summary), **dataset.counts) if dataset.counts else summary


def list_datasets(backend: Backend, paging: Paging) -> Page[DatasetSummary]:
    with backend.db.read() as session:
        return paging.of_query(session, select(DatasetRow).order_by(DatasetRow.name), DatasetSummary.model_validate)


def dataset_kinds(backend: Backend) -> dict[str, Kind]:
    with backend.db.read() as session:
        return {row.name: row.kind for row in session.scalars(select(DatasetRow).order_by(DatasetRow.name))}


def attribute_names(backend: Backend, name: str) -> dict[TableName, list[str]]:
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
        return {table: TableView.current(dataset, table).extra_columns(session) for table in get_args(TableName)}


def counts_of(backend: Backend, dataset: DatasetRow) -> Counts:
    if dataset.counts:
        return Counts(**dataset.counts)
    counts, _ = survey(backend, TableView.current(dataset))
    with if_stores_allow(), backend.db.write() as session:
        unchanged = update(DatasetRow).filter_by(id=dataset.id, revision=dataset.revision)
        session.execute(unchanged.values(counts=counts.model_dump()))
    return counts


def survey(backend: Backend, view: TableView) -> tuple[Counts, pl.DataFrame]:
    """The counts, and the number of lines on each day, from one pass over the rows."""
    users, items = (rows.read_owners(backend.db, view.of(table)) for table in ID_ROWS)
    interactions, days = 0, []
    for lines in rows.read_interactions(backend.db, view):
        users = users.append(lines["customer_key"].unique())
        items = items.append(lines["item_key"]).unique()
        interactions += lines.height
        days.append(count_by_day(lines["timestamp"]))
    return Counts(users=users.n_unique(), items=items.n_unique(), interactions=interactions), pl.concat(days)


def export_table(backend: Backend, name: str, table: TableName, file: IO[bytes]) -> None:
    """Write Parquet that imports again without loss. Suppressed customers are left out, as from every export."""
    with backend.db.read() as session:
        dataset = find(session, DatasetRow, name)
    view = TableView.current(dataset, table)
    frames = _interaction_frames(backend, view) if table == "interactions" else iter([_attribute_frame(backend, view)])
    write_parquet(frames, file)


def _ids(backend: Backend, view: TableView, table: str) -> pl.DataFrame:
    with backend.db.read() as session:
        ids = read_ids(session, ID_ROWS[table], view.dataset)
    usable = ids.filter(pl.col("suppressed_at").is_null()) if table == "users" else ids
    return usable.select("key", pl.col("id").alias(table.removesuffix("s")))


def _interaction_frames(backend: Backend, view: TableView) -> Iterator[pl.DataFrame]:
    users, items = (_ids(backend, view, table) for table in ID_ROWS)
    with backend.db.read() as session:
        extras = view.extra_columns(session)
    for lines in rows.read_interactions(backend.db, view, extras):
        named = lines.join(users, left_on="customer_key", right_on="key", maintain_order="left")
        named = named.join(items, left_on="item_key", right_on="key", maintain_order="left")
        fixed = named.select("user", "item", pl.col("value").alias(VALUE_NAMES[view.dataset.kind]), "timestamp")
        yield beside(fixed, named["extra"].struct.unnest().to_dict() if extras else {})


def _attribute_frame(backend: Backend, view: TableView) -> pl.DataFrame:
    owners, values = rows.read_attributes(backend.db, view)
    named = owners.to_frame("key").with_row_index().join(_ids(backend, view, view.table_name), on="key").sort("key")
    return beside(named.drop("key", "index"), {name: column[named["index"]] for name, column in values.items()})


def delete_dataset(backend: Backend, name: str) -> None:
    with backend.db.write() as session:
        dataset = find_locked(session, DatasetRow, name)
        for model in (CampaignRow, ClassifierRow):
            if used_by := session.scalars(select(model.name).filter_by(dataset_id=dataset.id)).all():
                raise Conflict(f"Delete the {model.__tablename__} that use this dataset first: {', '.join(used_by)}.")
        # Its imports stay behind with no dataset, and pruning removes their rows a batch at a time.
        session.execute(update(ImportRow).filter_by(dataset_id=dataset.id).values(sweep_after=0))
        session.delete(dataset)
