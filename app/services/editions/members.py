"""An edition's members: which group and arm each customer is in."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import ColumnElement, Select, delete, func, select, update
from sqlalchemy.orm import Session

from app.services.campaigns.campaigns import forget_in_rules
from app.services.editions.editions import raise_edition_revision
from app.services.editions.files import EditionFiles
from app.storage.backend import Backend
from app.storage.bulk import key_spans, read_frame, read_in_pages
from app.storage.tables import CustomerRow, EditionRow, FlyerRow, members


def members_of(edition: EditionRow) -> Select[*tuple[Any, ...]]:
    """Those who are mailed or held out, and not suppressed. Each has `key`, `user` and the member's columns."""
    query = select(
        CustomerRow.key, CustomerRow.id.label("user"), *members.c["group", "arm", "user_index", "addressee_key"]
    )
    query = query.join_from(members, CustomerRow, CustomerRow.key == members.c.customer_key)
    included = members.c.arm.is_not(None) & CustomerRow.suppressed_at.is_(None)
    return query.where(members.c.edition_id == edition.id, included)


def read_members(
    session: Session, edition: EditionRow, *conditions: ColumnElement[bool], between: tuple[int, int] | None = None
) -> pl.DataFrame:
    """`members_of`, or those `between` two keys, as a frame in the order of their ids."""
    query, key = members_of(edition).where(*conditions), members.c.customer_key
    spans = [between] if between else key_spans(session, select(key).filter_by(edition_id=edition.id), key)
    pages = (query.where(key.between(*span), CustomerRow.key.between(*span)) for span in spans)
    return pl.concat(read_frame(session, page) for page in pages).sort("user_index")


def read_arms(session: Session, edition: EditionRow) -> pl.DataFrame:
    """`customer_key`, `arm`, `expected_spend` and the addressee's `key`, and whether either is `suppressed`."""
    query = select(*members.c["customer_key", "arm", "addressee_key", "expected_spend"]).filter_by(
        edition_id=edition.id
    )
    suppressed = select(CustomerRow.key).filter_by(dataset_id=edition.campaign.dataset_id)
    gone = read_in_pages(session, suppressed.where(CustomerRow.suppressed_at.is_not(None)), CustomerRow.key)["key"]
    arms = read_in_pages(session, query.where(members.c.arm.is_not(None)), members.c.customer_key)
    arms = arms.with_columns(key=pl.coalesce("addressee_key", "customer_key"))
    arms = arms.filter(pl.col("key").is_in(pl.col("customer_key").implode()))  # an addressee may have been erased
    return arms.with_columns(suppressed=pl.any_horizontal(pl.col("key", "customer_key").is_in(gone.implode())))


def change_print_runs(session: Session, edition: EditionRow, keys: Sequence[int] | Select[int], step: int) -> None:
    """Add `step` copies to the flyer of each of these customers."""
    counted = (
        select(members.c.group, func.count())
        .filter_by(edition_id=edition.id, addressee_key=None)
        .group_by(members.c.group)
    )
    for group, count in session.execute(counted.where(members.c.customer_key.in_(keys))).all():
        flyer = update(FlyerRow).filter_by(edition_id=edition.id, group=group)
        session.execute(flyer.values(print_run=FlyerRow.print_run + step * count))


def forget_members(backend: Backend, session: Session, edition: EditionRow, erased: Sequence[CustomerRow]) -> None:
    """Take erased customers out of the edition's members, model and rules. The caller holds the dataset's lock."""
    forget_in_rules(edition, edition.campaign.dataset, {customer.digest for customer in erased})
    theirs = delete(members).filter_by(edition_id=edition.id)
    theirs = theirs.where(members.c.customer_key.in_([customer.key for customer in erased]))
    if indices := session.scalars(theirs.returning(members.c.user_index)).all():
        with suppress(FileNotFoundError):  # a model that is lost holds nobody
            EditionFiles(backend.files, edition).forget(np.array(indices))
    raise_edition_revision(backend, edition)
