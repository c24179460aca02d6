"""What was handed to a printer. An unlocked edition follows today's prices, so each state that left is kept."""

import hashlib
import json
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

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
from app.services.printing.order import LOGO_KEY, PrintOrder
from app.storage.backend import Backend
from app.storage.tables import Document, EditionRow, HandedPictureRow, HandoverRow, StoredItem

Part = Literal["items", "prices", "layout", "pictures", "addresses"]


class Handover(BaseModel, from_attributes=True):
    handover: int = Field(validation_alias="number", description="Give it as `?handover=` to get those files again.")
    created_at: datetime


def _content(order: PrintOrder) -> Document:
    listed = ["title", *PRICES, *order.settings.item_attributes]
    return {
        "settings": order.settings.model_dump(mode="json", include=set(PRINT_FIELDS)),
        "confirmed_prices": order.confirmed_prices,
        "flyers": {str(each.group): [each.version, with_attributes(each.items, listed)] for each in order.every_flyer},
    }


def _pictures(order: PrintOrder) -> dict[str, list[str]]:
    return {item: [picture.name, picture.file] for item, picture in order.pictures.items()}


def record(order: PrintOrder, shows_flyers: bool) -> int:
    """Returns the number of the handover, which is an earlier one's if nothing has changed."""
    content, pictures = _content(order), _pictures(order)
    with order.backend.db.write() as session:
        edition = find_edition(session, order.edition.campaign.name, order.edition.number, lock=True)
        customers_at = order.customers.changed_at(session)
        digest = hashlib.sha256(json.dumps([content, pictures, customers_at], sort_keys=True).encode()).hexdigest()
        earlier = dict(
            session.execute(select(HandoverRow.digest, HandoverRow.number).filter_by(edition_id=edition.id)).all()
        )
        number = earlier.get(digest, len(earlier) + 1)
        if shows_flyers and not order.only_version:
            edition.summary = edition.summary | {"flyers_handed": number}
        if digest in earlier:
            return number
        row = HandoverRow(edition_id=edition.id, number=number, digest=digest, content=content)
        row.customers_at, row.created_at = customers_at, time.time()
        session.add(row)
        session.flush()
        session.add_all(
            HandedPictureRow(handover_id=row.id, item=item, name=name, file=file)
            for item, (name, file) in pictures.items()
        )
        return number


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


def _last_handed(session: Session, edition: EditionRow) -> HandoverRow | None:
    """The one in which all the flyers last left, or else the newest."""
    query = select(HandoverRow).filter_by(edition_id=edition.id)
    if number := edition.summary.get("flyers_handed"):
        query = query.filter_by(number=number)
    return session.scalar(query.order_by(HandoverRow.number.desc()).limit(1))


def _items_in(content: Document) -> dict[str, StoredItem]:
    return {each["item"]: each for _, items in content["flyers"].values() for each in items}


def last_handed_items(session: Session, edition: EditionRow) -> dict[str, StoredItem]:
    return _items_in(row.content) if (row := _last_handed(session, edition)) else {}


def outdated_parts(session: Session, order: PrintOrder) -> list[Part]:
    """What files downloaded now would show differently from those that the printer has."""
    if (row := _last_handed(session, order.edition)) is None:
        return []
    pictures = session.scalars(select(HandedPictureRow).filter_by(handover_id=row.id))
    then_pictured, now_pictured = {each.item: [each.name, each.file] for each in pictures}, _pictures(order)
    then, now = row.content, _content(order)
    kept, listed = _items_in(then).keys() & _items_in(now).keys(), order.edition.summary.get("listed")

    def places(content: Document) -> dict[str, list[str]]:
        return {group: [each["item"] for each in items] for group, (_, items) in content["flyers"].items()}

    def cards(content: Document) -> dict[str, object]:
        confirmed, items = content["confirmed_prices"], _items_in(content)
        return {id: (items[id]["attributes"].get("title"), items[id]["printed"], confirmed.get(id)) for id in kept}

    differs: dict[Part, bool] = {
        "items": places(then) != places(now),
        "prices": cards(then) != cards(now),
        "layout": then["settings"] != now["settings"],
        "pictures": any(then_pictured.get(id) != now_pictured.get(id) for id in (*kept, LOGO_KEY)),
        "addresses": listed is not None and listed["customers_at"] != order.customers.changed_at(session),
    }
    return [part for part, is_different in differs.items() if is_different]


def list_handovers(backend: Backend, name: str, number: int, paging: Paging) -> Page[Handover]:
    with backend.db.read() as session:
        query = select(HandoverRow).filter_by(edition_id=find_edition(session, name, number).id)
        return paging.of_query(session, query.order_by(HandoverRow.number.desc()), Handover.model_validate)
