"""An edition's flyers and mailing list as tables."""

import time
from typing import Any

import polars as pl
from sqlalchemy import Connection, select, update

from app.formats.write.tables import beside
from app.services.editions import find_edition, flyers_of
from app.services.flyers import open_edition, shown
from app.services.records import by_id, find_locked
from app.storage import rows
from app.storage.backend import Backend
from app.storage.bulk import read_frame
from app.storage.database import Record
from app.storage.rows import SEVERAL, View
from app.storage.tables import campaigns, customers, datasets, editions, flyers, members


def flyers_table(backend: Backend, name: str, number: int | None, *, all_attributes: bool) -> tuple[int, pl.DataFrame]:
    """The edition's number, and a row for each item of each flyer."""
    with backend.db.read() as connection:
        campaign, edition = open_edition(connection, name, number)
        sheets = connection.execute(flyers_of(edition)).all()
    lines: list[dict[str, Any]] = [
        entry
        | {
            "group": sheet.label,
            "rank": rank,
            "version": sheet.version,
            "inferred": SEVERAL.join(entry["inferred"]) or None,
        }
        for sheet in sheets
        for rank, entry in enumerate(sheet.entries if all_attributes else shown(sheet.entries, campaign), 1)
    ]
    fixed = pl.DataFrame({column: [line[column] for line in lines] for column in ("group", "rank", "item", "score")})
    names = dict.fromkeys(name for line in lines for name in line["attributes"])
    attributes = {name: pl.Series([line["attributes"].get(name) for line in lines], dtype=pl.String) for name in names}
    closing = [pl.Series(column, [line[column] for line in lines], pl.String) for column in ("version", "inferred")]
    table = beside(fixed, attributes, reserved=("version", "inferred"))
    return edition.number, table.hstack([column for column in closing if column.count()])


def read_members(connection: Connection, edition: Record) -> pl.DataFrame:
    """Those who are mailed or held out, and are not suppressed, in the order of their ids: id, user, group, arm."""
    query = select(
        customers.c.id, customers.c.name.label("user"), members.c.label.label("group"), *members.c["arm", "position"]
    )
    query = query.join_from(members, customers, customers.c.id == members.c.customer_id)
    query = query.where(
        members.c.edition_id == edition.id, members.c.arm.is_not(None), customers.c.suppressed_at.is_(None)
    )
    return read_frame(connection, query).sort("position").drop("position")


def mailing_list(backend: Backend, name: str, number: int | None) -> tuple[int, pl.DataFrame]:
    """The edition's number, and a row for each customer, with today's attributes. The edition is kept from now on."""
    with backend.db.write() as connection:
        campaign = find_locked(connection, campaigns, name)
        edition = find_edition(connection, campaign, number)
        connection.execute(
            update(editions).where(editions.c.id == edition.id).values(exported_at=edition.exported_at or time.time())
        )
    with backend.db.read() as connection:
        dataset = by_id(connection, datasets, campaign.dataset_id)
        people = read_members(connection, edition)
        versions = read_frame(
            connection, select(flyers.c.label.label("group"), flyers.c.version).where(flyers.c.edition_id == edition.id)
        )
    owners, attributes = rows.read_attributes(backend.db, View(dataset, dataset.revision, "users"))
    people = people.join(versions, on="group", how="left", maintain_order="left")
    places = people.join(owners.to_frame("id").with_row_index(), on="id", how="left", maintain_order="left")["index"]
    attributes = {name: values.gather(places) for name, values in attributes.items()}
    closing = ["version", "arm"] if any(edition.settings["holdout"].values()) else ["version"]
    return edition.number, beside(people.select("user", "group"), attributes, reserved=("version", "arm")).hstack(
        people[closing]
    )
