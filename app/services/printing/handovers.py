"""What was handed to a printer. An unlocked edition follows today's prices, so each state that left is kept."""

import hashlib
import json
import time
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import NotFound
from app.services.campaigns.settings import CampaignSettings
from app.services.common.paging import Page, Paging
from app.services.datasets.pictures import Picture
from app.services.datasets.prices import PRICES
from app.services.editions.editions import find_edition
from app.services.editions.flyers import with_attributes
from app.services.jobs.schedules import PRINT_FIELDS
from app.services.printing.order import PrintOrder
from app.storage.backend import Backend
from app.storage.tables import EditionRow, HandedPictureRow, HandoverRow, StoredItem


class Handover(BaseModel, from_attributes=True):
    handover: int = Field(validation_alias="number", description="Give it as `?handover=` to get those files again.")
    created_at: datetime


def record(order: PrintOrder) -> int:
    """Returns the number of the handover, which is an earlier one's if nothing has changed."""
    listed = ["title", *PRICES, *order.settings.item_attributes]
    content = {
        "settings": order.settings.model_dump(mode="json", include=set(PRINT_FIELDS)),
        "confirmed_prices": order.confirmed_prices,
        "flyers": {str(each.group): [each.version, with_attributes(each.items, listed)] for each in order.every_flyer},
    }
    pictures = {item: [picture.name, picture.file] for item, picture in order.pictures.items()}
    with order.backend.db.write() as session:
        edition = find_edition(session, order.edition.campaign.name, order.edition.number, lock=True)
        customers_at = order.customers.changed_at(session)
        digest = hashlib.sha256(json.dumps([content, pictures, customers_at], sort_keys=True).encode()).hexdigest()
        earlier = dict(
            session.execute(select(HandoverRow.digest, HandoverRow.number).filter_by(edition_id=edition.id)).all()
        )
        if digest in earlier:
            return earlier[digest]
        row = HandoverRow(edition_id=edition.id, number=len(earlier) + 1, digest=digest, content=content)
        row.customers_at, row.created_at = customers_at, time.time()
        session.add(row)
        session.flush()
        session.add_all(
            HandedPictureRow(handover_id=row.id, item=item, name=name, file=file)
            for item, (name, file) in pictures.items()
        )
        return row.number


def as_handed_over(order: PrintOrder, number: int) -> None:
    """Put the order back as it was. Those who have asked not to be mailed since stay off its list."""
    with order.backend.db.read() as session:
        row = session.scalar(select(HandoverRow).filter_by(edition_id=order.edition.id, number=number))
        if row is None:
            raise NotFound(f"Edition {order.edition.number} has no handover {number}.")
        pictures: Sequence[HandedPictureRow] = session.scalars(
            select(HandedPictureRow).filter_by(handover_id=row.id)
        ).all()
    for flyer in order.every_flyer:
        flyer.version, flyer.items = row.content["flyers"][str(flyer.group)]
    order.settings = CampaignSettings(**order.edition.settings | row.content["settings"])
    order.confirmed_prices, order.customers_at = row.content["confirmed_prices"], row.customers_at
    order.pictures = {each.item: Picture(each.name, each.file) for each in pictures}


def last_handed_items(session: Session, edition: EditionRow) -> dict[str, StoredItem]:
    """The items as the newest handover has them, by id."""
    newest = select(HandoverRow.content).filter_by(edition_id=edition.id).order_by(HandoverRow.number.desc()).limit(1)
    flyers = (session.scalar(newest) or {}).get("flyers", {})
    return {each["item"]: each for _, items in flyers.values() for each in items}


def list_handovers(backend: Backend, name: str, number: int, paging: Paging) -> Page[Handover]:
    with backend.db.read() as session:
        query = select(HandoverRow).filter_by(edition_id=find_edition(session, name, number).id)
        return paging.of_query(session, query.order_by(HandoverRow.number.desc()), Handover.model_validate)
