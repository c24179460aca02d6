"""Who lives at each of an edition's addresses today. Someone who is new there belongs to that household."""

import threading

import polars as pl
from cachetools import LRUCache, cached
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.services.campaigns.campaigns import settings_of
from app.services.datasets.postal import households_of
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import load_vocabulary
from app.storage.backend import Backend
from app.storage.bulk import read_in_pages
from app.storage.tables import EditionRow, members


def read_residents(backend: Backend, session: Session, edition: EditionRow) -> pl.DataFrame:
    """`key` and `addressee_key` of everyone, mailed or not, with the `group` whose flyer comes to their address."""
    new = new_residents(backend, session, edition).drop("arm")
    people = _members(session, edition).drop("arm").join(new, on="key", how="anti")
    theirs = people.join(people.select(addressee_key="key", shared="group"), on="addressee_key", how="left")
    return pl.concat([theirs.with_columns(group=pl.coalesce("group", "shared")).drop("shared"), new], how="diagonal")


def new_residents(backend: Backend, session: Session, edition: EditionRow) -> pl.DataFrame:
    """The `key` of each who has joined a household since the build, with its `addressee_key`, `group` and `arm`."""
    view = TableView.current(edition.campaign.dataset, "users")
    if not settings_of(edition).rules.household or (changed := view.changed_at(session)) <= edition.dataset_revision:
        return _NOBODY
    return _new_residents(backend, edition, view, (edition.cache_space, changed))


_NOBODY = pl.DataFrame(schema={"key": pl.Int32, "addressee_key": pl.Int32, "group": pl.Int32, "arm": pl.String})


@cached(LRUCache(8), key=lambda backend, edition, view, stamp: (backend, stamp), lock=threading.Lock())
def _new_residents(backend: Backend, edition: EditionRow, view: TableView, stamp: object) -> pl.DataFrame:
    users, columns = load_vocabulary(backend, view), settings_of(edition).rules.household
    if not set(columns) <= set(users.attributes):
        return _NOBODY
    homes = users.table.select("key", home=households_of({name: users.attributes[name] for name in columns}))
    with backend.db.read() as session:
        placed = _members(session, edition).filter(pl.col("arm").is_not_null() | pl.col("addressee_key").is_not_null())
    addressees = placed.filter(pl.col("addressee_key").is_null()).join(homes, on="key").unique("home")
    theirs = addressees.select("home", "group", "arm", addressee_key="key")
    return homes.join(placed, on="key", how="anti").join(theirs, on="home").select(_NOBODY.columns)


def _members(session: Session, edition: EditionRow) -> pl.DataFrame:
    query = select(members.c.customer_key.label("key"), *members.c["addressee_key", "group", "arm"])
    return read_in_pages(session, query.filter_by(edition_id=edition.id), members.c.customer_key)
