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
from app.storage.bulk import read_frame
from app.storage.tables import CustomerRow, EditionRow, FlyerRow, members


def members_of(edition: EditionRow) -> Select[*tuple[Any, ...]]:
    """Those who are mailed or held out, and not suppressed. Columns: key, user, group, arm, user_index."""
    query = select(CustomerRow.key, CustomerRow.id.label("user"), *members.c["group", "arm", "user_index"])
    query = query.join_from(members, CustomerRow, CustomerRow.key == members.c.customer_key)
    included = members.c.arm.is_not(None) & CustomerRow.suppressed_at.is_(None)
    return query.where(members.c.edition_id == edition.id, included)


def read_members(session: Session, edition: EditionRow, *conditions: ColumnElement[bool]) -> pl.DataFrame:
    """`members_of` as a frame, in the order of their ids."""
    return read_frame(session, members_of(edition).where(*conditions)).sort("user_index")


def change_print_runs(session: Session, edition: EditionRow, keys: Sequence[int] | Select[int], step: int) -> None:
    """Add `step` copies to the flyer of each of these customers."""
    counted = select(members.c.group, func.count()).filter_by(edition_id=edition.id).group_by(members.c.group)
    for group, count in session.execute(counted.where(members.c.customer_key.in_(keys))).all():
        flyer = update(FlyerRow).filter_by(edition_id=edition.id, group=group)
        session.execute(flyer.values(print_run=FlyerRow.print_run + step * count))


def forget_members(backend: Backend, session: Session, edition: EditionRow, erased: Sequence[CustomerRow]) -> None:
    """Take erased customers out of the edition's members, model and rules. The caller holds the dataset's lock."""
    forget_in_rules(edition, edition.campaign.dataset, {customer.digest for customer in erased})
    theirs = delete(members).filter_by(edition_id=edition.id)
    theirs = theirs.where(members.c.customer_key.in_([customer.key for customer in erased]))
    if indices := session.scalars(theirs.returning(members.c.user_index)).all():
        files = EditionFiles(backend.files, edition)
        with suppress(FileNotFoundError):  # a model that is lost holds nobody
            files.save_model(files.model.forget(np.array(indices)))
    raise_edition_revision(backend, edition)
