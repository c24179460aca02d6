"""What a customer may not get, by what is known today: any flyer if they have refused or have no address, or a
`never` rule's items.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl
from cachetools import LRUCache, cached
from sqlalchemy.orm import Session

from app.engine.types import Mask
from app.errors import BadInput
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.settings import Condition, Never
from app.services.campaigns.ties import meeting
from app.services.datasets.activity import ACTIVITY, COLUMNS_NEEDED, activity_of, as_attributes
from app.services.datasets.attributes import ranges_over
from app.services.datasets.consent import consent_columns, refusing
from app.services.datasets.customers import known_columns
from app.services.datasets.ids import find_keys
from app.services.datasets.interactions import Interactions
from app.services.datasets.postal import read_addresses
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import LazyAttributes, Vocabulary, read_attributes_of
from app.services.editions.editions import flyers_of, summary_of
from app.services.editions.files import files_of
from app.services.editions.households import read_residents
from app.services.editions.present import with_present_attributes
from app.storage.backend import Backend
from app.storage.bulk import chunks
from app.storage.tables import EditionRow, ItemRow


def customers_today(backend: Backend, edition: EditionRow, keys: pl.Series, wanted: Sequence[str]) -> Vocabulary:
    """With the `wanted` attributes, which are blank if the dataset no longer has them."""
    view, summary = TableView.current(edition.campaign.dataset, "users"), summary_of(edition)
    today = summary.data_until and summary.data_until.replace(tzinfo=None)

    @cache
    def activity() -> dict[str, pl.Series]:
        with backend.db.read() as session:
            stored = Interactions.of(session, view.of("interactions"))
            fees = find_keys(session, ItemRow, view.dataset, (each.item for each in summary.non_merchandise)).tolist()
            slices = (stored.read(session, list(some), stored.present(COLUMNS_NEEDED)) for some in chunks(sorted(keys)))
            found = [
                activity_of(each.filter(~pl.col("item_key").is_in(fees)), view.dataset.kind, today) for each in slices
            ]
        return as_attributes(pl.concat(found), keys, today)

    def read(name: str) -> pl.Series:
        if name in ACTIVITY and name not in uploaded:
            return activity()[name]
        return read_attributes_of(backend, view, keys, [name])[name]

    with backend.db.read() as session:
        uploaded = known_columns(session, view)
    return Vocabulary(keys.to_frame("key"), LazyAttributes({name: partial(read, name) for name in wanted}))


def meets_today(
    backend: Backend, edition: EditionRow, keys: pl.Series, conditions: list[Condition], if_unclear: bool
) -> Mask:
    try:
        return meeting(
            customers_today(backend, edition, keys, [each.attribute for each in conditions]), conditions, "customers"
        )
    except BadInput:  # a value is not the number or date that a condition asks for
        if len(keys) > 1:
            raise
        return np.full(1, if_unclear)


def bars(
    backend: Backend, edition: EditionRow, keys: pl.Series, rules: list[Never]
) -> Iterator[tuple[Never, Mask, Mask]]:
    """Each rule, with which of these customers and which of the edition's items it covers."""
    items = with_present_attributes(backend, edition, files_of(backend, edition).items) if rules else None
    for never in rules:
        assert items is not None
        yield never, meets_today(backend, edition, keys, never.customers, True), meeting(items, never.items, "items")


def barred_groups(
    backend: Backend, session: Session, edition: EditionRow, keys: pl.Series
) -> Iterator[tuple[Mask, list[int]]]:
    """For each `never` rule: which of these customers it covers, and the groups whose flyers they must not get."""
    for _, customers, items in bars(backend, edition, keys, settings_of(edition).rules.never):
        ids = set(files_of(backend, edition).items.ids.filter(items))
        yield customers, [each.group for each in session.scalars(flyers_of(edition)) if ids.intersection(each.item_ids)]


def may_be_outdated(session: Session, edition: EditionRow) -> bool:
    """Whether consent, or who is barred from what, may have changed since the build."""
    view, rules = TableView.current(edition.campaign.dataset, "users"), settings_of(edition).rules
    tables = ["users", "items"] if rules.never else ["users"]
    changed = any(view.of(table).changed_at(session) > edition.dataset_revision for table in tables)
    unchecked = changed or not edition.summary.get("heeds_consent")
    return unchecked and bool(rules.never or consent_columns(session, view, rules.not_about_post))


def left_off(backend: Backend, session: Session, edition: EditionRow, people: pl.DataFrame) -> pl.Series:
    """The keys of those who must not be mailed after all. `people` has `key`, `group` and `addressee_key`."""
    if people.is_empty():
        return people["key"]
    view, keys = TableView.current(edition.campaign.dataset), people["key"]
    columns = consent_columns(session, view, settings_of(edition).rules.not_about_post)
    spans = [keys.to_list()] if len(keys) < 1000 else ranges_over(keys)
    found = [refusing(session, view, columns, some) for some in spans]
    for customers, groups in barred_groups(backend, session, edition, keys):
        barred = people.filter(customers, pl.col("group").is_in(groups))
        found += [barred["key"], barred["addressee_key"].drop_nulls()]
    return pl.concat(found)


@dataclass(frozen=True)
class Addressing:
    columns: list[str]  # those that make up an address; none while addresses are unknown
    lacking: pl.Series  # the keys of the edition's customers who have no address, whether or not they were to be mailed
    shared: pl.DataFrame  # the `key` and `address` of those at an address with several


def addressing_of(backend: Backend, edition: EditionRow, view: TableView, columns: list[str]) -> Addressing:
    """By these `columns` of the customers in `view`, since addresses may have come or gone after the build."""
    if not columns:
        return _NO_ADDRESSES
    with backend.db.read() as session:
        stamp = edition.cache_space, view.changed_at(session)
    return _addressing(backend, edition, view, columns, stamp)


_NO_ADDRESSES = Addressing([], pl.Series(dtype=pl.Int32), pl.DataFrame(schema={"key": pl.Int32, "address": pl.UInt64}))


@cached(LRUCache(8), key=lambda backend, edition, view, columns, stamp: (backend, stamp), lock=threading.Lock())
def _addressing(
    backend: Backend, edition: EditionRow, view: TableView, columns: list[str], stamp: object
) -> Addressing:
    with backend.db.read() as session:
        keys = read_residents(backend, session, edition)["key"]
    found = read_addresses(backend, view, keys, columns)
    if found.is_empty():
        return _NO_ADDRESSES
    return Addressing(
        columns, keys.filter(~keys.is_in(found["key"].implode())), found.filter(found["address"].is_duplicated())
    )
