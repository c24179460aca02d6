"""Who gets which version. It is read a slice of the customers at a time, so that memory stays bounded."""

import time
from collections.abc import Iterator
from itertools import chain

import polars as pl
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.formats.write.spool import Spool
from app.formats.write.tables import beside, csv_chunks
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.printable import seed_in_columns
from app.services.datasets.customers import read_known
from app.services.editions.editions import find_edition
from app.services.editions.members import read_members
from app.services.printing.order import PrintOrder
from app.storage.tables import CustomerRow, EditionRow, members

SLICE_CELLS = 400_000


def mailing_list_csv(order: PrintOrder) -> Iterator[bytes]:
    """A row for each customer who gets a flyer, in the order of their ids, then one for each seed and version.

    The order's copies are counted anew from these rows, so they add up even if someone is suppressed meanwhile.
    """
    with order.backend.db.write() as session:  # an edition that may have been mailed is never pruned
        edition = find_edition(session, order.edition.campaign.name, order.edition.number, lock=True)
        edition.exported_at = edition.exported_at or time.time()
    versions = {flyer.group: flyer.version for flyer in order.flyers}
    holdout = settings_of(edition).holdout
    closing = ["version", "arm"] if holdout.no_flyer or holdout.single_flyer else ["version"]
    mailed = members.c.group.in_(versions) if order.only_version else members.c.group.is_not(None)
    names = [name for name, carried in order.customer_columns.items() if carried]
    size = SLICE_CELLS // (len(order.customer_columns) + 5)
    spool, left_off, order.copies = Spool(size), order.left_off, order.seed_copies()
    with order.backend.db.read() as session:
        for keys in _slices(session, edition, size):
            people = read_members(session, edition, mailed, members.c.addressee_key.is_(None), between=keys).join(
                left_off, on="key", how="anti", maintain_order="left"
            )
            people = people.with_columns(version=pl.col("group").replace_strict(versions, return_dtype=pl.String))
            order.copies.update(dict(people["version"].value_counts().iter_rows()))
            owners, values = read_known(session, order.customers, keys, names)
            known = pl.DataFrame({"key": owners} | {f"attribute:{name}": values[name] for name in names})
            spool.add(people.join(known, on="key", how="left").rename({"user_index": "index"}))

    if not order.only_version:
        with order.backend.db.write() as session:
            edition = find_edition(session, edition.campaign.name, edition.number, lock=True)
            state = {
                "customers": order.customer_copies,
                "revision": order.edition.campaign.dataset.revision,
                "customers_at": order.customers.changed_at(session),
            }
            edition.summary = edition.summary | {"pieces_listed": order.copies.total(), "listed": state}

    addresses = [seed_in_columns(seed, names) for seed in order.settings.print.seeds]
    # A column that only the seeds have is kept, since the customers' addresses may be added by the mailing house.
    listed = list(dict.fromkeys(chain(names, *addresses)))

    def columns(people: pl.DataFrame) -> pl.DataFrame:
        blank = people["user"].clear(len(people))
        known = {name: people.get_column(f"attribute:{name}", default=blank) for name in listed}
        return beside(people.select("user", "group"), known, reserved=("version", "arm")).hstack(people[closing])

    seeds = columns(_seeds(order, addresses, listed))
    return csv_chunks(seeds.clear(), chain(map(columns, spool), [seeds]))


def wrongly_listed(session: Session, order: PrintOrder, copies: int) -> int:
    """How many on the list that was last downloaded would be left off one of today's `copies`."""
    if (listed := order.edition.summary.get("listed")) is None:
        return 0
    suppressed = select(CustomerRow.key).filter_by(dataset_id=order.edition.campaign.dataset_id)
    mailed = select(func.count()).where(
        members.c.edition_id == order.edition.id,
        members.c.customer_key.in_(suppressed.where(CustomerRow.suppressed_at > listed["revision"])),
        members.c.addressee_key.is_(None),
        members.c.group.is_not(None),
    )
    # Erasures and refusals show only as a shorter list, and someone who is allowed back would hide one of them.
    shorter_by: int = listed["customers"] - (copies - order.seed_copies().total())
    return max(session.scalar(mailed) or 0, shorter_by)


def _seeds(order: PrintOrder, addresses: list[dict[str, str]], names: list[str]) -> pl.DataFrame:
    """Each seed address gets every version. It is in no group."""
    rows = [
        (f"seed-{number}-{version}", None, version, "seed", *map(seed.get, names))
        for number, seed in enumerate(addresses, 1)
        for version in order.versions
    ]
    columns = ["user", "group", "version", "arm", *(f"attribute:{name}" for name in names)]
    return pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row")


def control_list_csv(order: PrintOrder) -> Iterator[bytes]:
    with order.backend.db.read() as session:
        return csv_chunks(read_members(session, order.edition, members.c.arm == "no-flyer").select("user"))


def _slices(session: Session, edition: EditionRow, size: int) -> Iterator[tuple[int, int]]:
    """Ranges of customers' keys, each with `size` members."""
    key, done = members.c.customer_key, 0
    while True:
        following = select(key).where(members.c.edition_id == edition.id, key > done).order_by(key)
        last = session.scalar(select(func.max(following.limit(size).subquery().c.customer_key)))
        if last is None:
            return
        yield done + 1, last
        done = last
