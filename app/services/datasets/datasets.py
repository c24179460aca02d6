"""Create, read, export and delete datasets."""

import secrets
from collections.abc import Iterator
from typing import IO, Self

import polars as pl
from pydantic import BaseModel, Field, model_validator
from sqlalchemy import delete, select, update

from app.engine.types import Kind
from app.errors import Conflict
from app.formats.read.options import TableName
from app.formats.write.tables import beside, write_parquet
from app.services.common.fields import Number, Strict
from app.services.common.records import Page, Paging, find, find_locked, page_of
from app.services.datasets import rows
from app.services.datasets.data_end import count_by_day
from app.services.datasets.ids import read_names
from app.services.datasets.rows import View
from app.storage.backend import Backend
from app.storage.database import Record, upsert
from app.storage.faults import if_stores_allow
from app.storage.tables import campaigns, classifiers, customers, datasets, imports, items

VALUE_NAMES = {"ratings": "rating", "purchases": "quantity"}
OWNERS = {"users": customers, "items": items}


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


class DatasetSummary(BaseModel):
    name: str = Field(examples=["shop"])
    kind: Kind
    scale: tuple[float, float] | None
    revision: int = Field(description="Rises with every change.")


class Dataset(DatasetSummary, Counts):
    pass


def put_dataset(backend: Backend, name: str, settings: DatasetSettings) -> Dataset:
    with backend.db.write() as connection:
        new = {"name": name, "salt": secrets.token_bytes(16), **settings.model_dump()}
        connection.execute(upsert(connection, datasets).values(new).on_conflict_do_nothing())
        dataset = find_locked(connection, datasets, name)
        if dataset.kind != settings.kind:
            raise Conflict(f"Dataset {name!r} holds {dataset.kind}. Delete it first, or use another name.")
        connection.execute(update(datasets).where(datasets.c.id == dataset.id).values(scale=settings.scale))
    return get_dataset(backend, name)


def get_dataset(backend: Backend, name: str) -> Dataset:
    with backend.db.read() as connection:
        dataset = find(connection, datasets, name)
    return Dataset.model_validate({**dataset._mapping, **counts_of(backend, dataset).model_dump()})


def glance(backend: Backend, name: str) -> DatasetSummary:
    """A Dataset if its counts are at hand. After a change, finding them takes a pass over all its rows."""
    with backend.db.read() as connection:
        dataset = find(connection, datasets, name)
    return (Dataset if dataset.counts else DatasetSummary).model_validate(
        {**dataset._mapping, **(dataset.counts or {})}
    )


def list_datasets(backend: Backend, paging: Paging) -> Page[DatasetSummary]:
    with backend.db.read() as connection:
        query = select(datasets).order_by(datasets.c.name)
        return page_of(connection, query, paging, lambda row: DatasetSummary.model_validate(dict(row._mapping)))


def counts_of(backend: Backend, dataset: Record) -> Counts:
    if dataset.counts:
        return Counts(**dataset.counts)
    counts, _ = survey(backend, View(dataset, dataset.revision))
    with if_stores_allow(), backend.db.write() as connection:
        unchanged = (datasets.c.id == dataset.id) & (datasets.c.revision == dataset.revision)
        connection.execute(update(datasets).where(unchanged).values(counts=counts.model_dump()))
    return counts


def survey(backend: Backend, view: View) -> tuple[Counts, pl.DataFrame]:
    """The counts, and the number of lines on each day, from one pass over the rows."""
    users, things = (rows.read_owners(backend.db, view.of(table)) for table in OWNERS)
    interactions, days = 0, []
    for lines in rows.read_interactions(backend.db, view):
        users = users.append(lines["customer_id"].unique())
        things = things.append(lines["item_id"]).unique()
        interactions += lines.height
        days.append(count_by_day(lines["timestamp"]))
    return Counts(users=users.n_unique(), items=things.n_unique(), interactions=interactions), pl.concat(days)


def export_table(backend: Backend, name: str, table: TableName, file: IO[bytes]) -> None:
    """Write Parquet that imports again without loss. Suppressed customers are left out, as from every export."""
    with backend.db.read() as connection:
        dataset = find(connection, datasets, name)
    view = View(dataset, dataset.revision, table)
    frames = _interaction_frames(backend, view) if table == "interactions" else iter([_attribute_frame(backend, view)])
    write_parquet(frames, file)


def _ids(backend: Backend, view: View, table: str) -> pl.DataFrame:
    with backend.db.read() as connection:
        names = read_names(connection, OWNERS[table], view.dataset.id)
    usable = names.filter(pl.col("suppressed_at").is_null()) if table == "users" else names
    return usable.select("id", pl.col("name").alias(table.removesuffix("s")))


def _interaction_frames(backend: Backend, view: View) -> Iterator[pl.DataFrame]:
    users, things = (_ids(backend, view, table) for table in OWNERS)
    with backend.db.read() as connection:
        extras = view.extra_columns(connection)
    for lines in rows.read_interactions(backend.db, view, extras):
        named = lines.join(users, left_on="customer_id", right_on="id", maintain_order="left")
        named = named.join(things, left_on="item_id", right_on="id", maintain_order="left")
        fixed = named.select("user", "item", pl.col("value").alias(VALUE_NAMES[view.dataset.kind]), "timestamp")
        yield beside(fixed, named["extra"].struct.unnest().to_dict() if extras else {})


def _attribute_frame(backend: Backend, view: View) -> pl.DataFrame:
    owners, values = rows.read_attributes(backend.db, view)
    named = owners.to_frame("id").with_row_index().join(_ids(backend, view, view.table_name), on="id").sort("id")
    return beside(named.drop("id", "index"), {name: column[named["index"]] for name, column in values.items()})


def delete_dataset(backend: Backend, name: str) -> None:
    with backend.db.write() as connection:
        dataset = find_locked(connection, datasets, name)
        for table in (campaigns, classifiers):
            if used_by := connection.scalars(select(table.c.name).where(table.c.dataset_id == dataset.id)).all():
                raise Conflict(f"Delete the {table.name} that use this dataset first: {', '.join(used_by)}.")
        # Its imports stay behind with no dataset, and the sweep removes their rows a batch at a time.
        connection.execute(update(imports).where(imports.c.dataset_id == dataset.id).values(sweep_after=0))
        connection.execute(delete(datasets).where(datasets.c.id == dataset.id))
