"""Who gets which version. It is read a slice of the customers at a time, so that memory stays bounded."""

import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import polars as pl
from sqlalchemy import Connection, Select, func, select, update

from app.formats.write.spool import Spool
from app.formats.write.tables import beside, csv_chunks
from app.services.common.records import find_locked
from app.services.datasets import rows
from app.services.datasets.rows import View
from app.services.editions.editions import find_edition
from app.services.printing.order import PrintOrder
from app.storage.bulk import read_frame
from app.storage.database import Database, Record
from app.storage.tables import campaigns, customers, editions, members

SLICE_CELLS = 400_000


def members_of(edition: Record) -> Select[*tuple[Any, ...]]:
    """Those who are mailed or held out, and are not suppressed: id, user, group, arm, position."""
    query = select(
        customers.c.id, customers.c.name.label("user"), members.c.label.label("group"), *members.c["arm", "position"]
    )
    query = query.join_from(members, customers, customers.c.id == members.c.customer_id)
    return query.where(
        members.c.edition_id == edition.id, members.c.arm.is_not(None), customers.c.suppressed_at.is_(None)
    )


def mailing_list_csv(order: PrintOrder) -> Iterator[bytes]:
    """A row for each customer who gets a flyer, in the order of their ids.

    The order's copies are counted anew from these rows, so they add up even if someone is suppressed meanwhile.
    """
    _keep_edition(order)
    versions = {sheet.label: sheet.version for sheet in order.sheets}
    closing = ["version", "arm"] if any(order.edition.settings["holdout"].values()) else ["version"]
    order.copies = Counter()
    names = [name for name, carried in order.customer_columns.items() if carried]
    with order.backend.db.read() as connection:
        size = SLICE_CELLS // (len(order.customer_columns) + 5)
        spool = Spool(size)
        for first, last in _slices(connection, order.edition, size):
            wanted = members_of(order.edition).where(
                members.c.customer_id.between(first, last), customers.c.id.between(first, last)
            )
            mailed = members.c.label.in_(versions) if order.only_version else members.c.label.is_not(None)
            people = read_frame(connection, wanted.where(mailed))
            people = people.with_columns(version=pl.col("group").replace_strict(versions, return_dtype=pl.String))
            order.copies.update(dict(people["version"].value_counts().iter_rows()))
            spool.add(_with_attributes(order.backend.db, order.customers, names, people, (first, last)))

    def columns(people: pl.DataFrame) -> pl.DataFrame:
        known = {name: people[f"attribute:{name}"] for name in names}
        return beside(people.select("user", "group"), known, reserved=("version", "arm")).hstack(people[closing])

    nobody = pl.DataFrame(schema=["user", "group", *closing, *(f"attribute:{name}" for name in names)])
    return csv_chunks(columns(nobody), map(columns, spool))


def control_list_csv(order: PrintOrder) -> Iterator[bytes]:
    with order.backend.db.read() as connection:
        held_out = read_frame(connection, members_of(order.edition).where(members.c.arm == "no-flyer"))
    return csv_chunks(held_out.sort("position").select("user"))


def _keep_edition(order: PrintOrder) -> None:
    with order.backend.db.write() as connection:
        edition = find_edition(
            connection, find_locked(connection, campaigns, order.campaign.name), order.edition.number
        )
        connection.execute(
            update(editions).where(editions.c.id == edition.id).values(exported_at=edition.exported_at or time.time())
        )


def _slices(connection: Connection, edition: Record, size: int) -> Iterator[tuple[int, int]]:
    """Ranges of customers' numbers, each with `size` members."""
    number, done = members.c.customer_id, 0
    while True:
        following = select(number).where(members.c.edition_id == edition.id, number > done).order_by(number)
        last = connection.scalar(select(func.max(following.limit(size).subquery().c.customer_id)))
        if last is None:
            return
        yield done + 1, last
        done = last


def _with_attributes(
    db: Database, view: View, names: list[str], people: pl.DataFrame, numbers: tuple[int, int]
) -> pl.DataFrame:
    owners, values = rows.read_attributes(db, view, numbers)
    known = pl.DataFrame({"id": owners} | {f"attribute:{name}": values[name] for name in names})
    return people.join(known, on="id", how="left")
