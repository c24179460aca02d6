"""A mailing's days, and the dataset as it stands for them."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from app.formats.read.values import parse_numbers
from app.services.campaigns.selection import some
from app.services.campaigns.settings import CampaignSettings, Dates
from app.services.datasets.offers import read_offers, with_offers, with_sales
from app.services.datasets.snapshot import Snapshot
from app.services.datasets.views import TableView
from app.storage.backend import Backend


@dataclass(frozen=True)
class Mailing:
    snapshot: Snapshot
    starts: date | None
    ends: date | None
    notes: list[str]


def priced_days(starts: date | None, ends: date | None, data_until: datetime | None, built: date) -> tuple[date, date]:
    """The days that an offer must cover. With no dates, that is the first day after the data."""
    first = data_until.date() + timedelta(1) if data_until else built
    return starts or first, ends or first


def for_mailing(
    backend: Backend, view: TableView, snapshot: Snapshot, settings: CampaignSettings, asked: Dates
) -> Mailing:
    starts, ends, notes = asked.starts, asked.ends, []
    first, _ = priced_days(None, None, snapshot.data_until, date.today())
    if starts is None and (timing := settings.timing):
        starts = first + timedelta(timing.lead_days)
        ends = starts + timedelta(timing.length_days - 1)
    days = priced_days(starts, ends, snapshot.data_until, date.today())
    with backend.db.read() as session:
        offers, partly = read_offers(session, view, *days)
    if partly:
        notes.append(f"Items whose offers are not used, as they cover only part of {days[0]} to {days[1]}: {partly:,}.")
    shelf = with_sales(snapshot.items, starts or date.today(), ends or date.today())
    items = with_offers(shelf, offers)
    if offers.height and "price" in shelf.attributes:
        now, usual = (parse_numbers(each.attributes["price"]) for each in (items, shelf))
        if len(dearer := items.names.filter(now > usual)):
            notes.append(f"Offers that are above the usual price: {some(dearer)}.")
    epoch = date(1970, 1, 1)
    ahead = ((starts - epoch).days, (ends - epoch).days + 1) if starts and ends else None
    return Mailing(replace(snapshot, items=items, ahead=ahead), starts, ends, notes)
