"""Take an item that has sold out off an edition's flyers, without moving anyone."""

from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import update

from app.engine.group.fill import swap_item
from app.engine.plan import Quota
from app.errors import BadInput, Conflict
from app.services.edition_files import EditionFiles, entries
from app.services.editions import find_edition, flyers_of, revise, version_codes
from app.services.flyers import files_of
from app.services.records import find, find_locked
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import campaigns, editions, flyers


class Swap(BaseModel):
    edition: int
    item: str
    replacements: dict[int, str] = Field(description="The new item, by group.", examples=[{"3": "22423"}])


def swap_out(backend: Backend, name: str, number: int, item: str) -> Swap:
    with backend.db.read() as connection:
        before = find_edition(connection, find(connection, campaigns, name), number)
        sheets = connection.execute(flyers_of(before)).all()
    files = files_of(backend, before)
    printed = {sheet.label: [entry["item"] for entry in sheet.entries] for sheet in sheets}
    sold_out = [*before.sold_out, item]
    new = {sheet.label: _refilled(files, sheet, sold_out) for sheet in sheets if item in printed[sheet.label]}
    if not new:
        raise BadInput(f"No flyer of edition {number} holds item {item!r}.")
    replacements = {label: new[label][printed[label].index(item)]["item"] for label in new}
    versions = version_codes(printed | {label: [entry["item"] for entry in new[label]] for label in new})
    with backend.db.write() as connection:
        edition = find_edition(connection, find_locked(connection, campaigns, name), number)
        if edition.locked:
            raise Conflict(f"Edition {number} is locked. Unlock it to change its flyers.")
        if edition.sold_out != before.sold_out:
            raise Conflict("Another item was swapped meanwhile. Send this one again.")
        for sheet in sheets:
            changed = update(flyers).where(flyers.c.edition_id == edition.id, flyers.c.label == sheet.label)
            connection.execute(
                changed.values(entries=new.get(sheet.label, sheet.entries), version=versions[sheet.label])
            )
        changes = {"sold_out": sold_out, "prices_confirmed": False}  # nobody has seen the new item's price
        connection.execute(update(editions).where(editions.c.id == edition.id).values(changes))
        revise(backend, connection, editions.c.id == edition.id)
    return Swap(edition=number, item=item, replacements=replacements)


def _refilled(files: EditionFiles, sheet: Record, sold_out: list[str]) -> list[dict[str, Any]]:
    """The flyer's entries with the last of `sold_out` replaced."""
    gone = files.items.positions(pl.Series(sold_out))
    flyer = files.items.positions(pl.Series([entry["item"] for entry in sheet.entries]))

    def binds(quota: Quota) -> bool:
        """Not a default that gave way when the edition was built, nor the pin of an item that has gone."""
        held = np.isin(flyer, quota.items).sum()
        return (quota.most is None or held <= quota.most) and not np.isin(quota.items, gone).all()

    quotas = [*filter(binds, files.quotas), Quota("no item that has sold out", gone[:-1], most=0)]
    scores = files.groups["scores"][sheet.position]
    return entries(files.items, swap_item(scores * files.groups["weights"], flyer, int(gone[-1]), quotas), scores)
