"""The PDF's pages as pictures, for the console."""

import hashlib
from itertools import groupby

from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.errors import NotFound
from app.formats.write.flyers import Flyers
from app.formats.write.layout import Page as PrintedPage
from app.formats.write.layout import pages_of
from app.services.campaigns.printable import typesetter_for
from app.services.common.paging import Page, Paging
from app.services.editions.editions import GroupProfile, find_edition, flyers_of, profile_of
from app.services.editions.flyers import FlyerItem, find_flyer
from app.services.printing.artwork import artwork_of
from app.services.printing.order import PrintOrder
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.tables import EditionRow, FlyerRow

THUMBNAIL, LARGE = 640, 1400  # pixels a side, if the page were square


class PagePreview(BaseModel):
    stamp: str  # changes with anything that the page shows
    text: str  # what it says, for those who cannot see it


class FlyerPreview(BaseModel):
    edition: int
    profile: GroupProfile
    items: list[FlyerItem]
    pages: list[PagePreview]
    trimmed_mm: tuple[float, float]


def list_previews(backend: Backend, name: str, number: int | None, paging: Paging) -> Page[FlyerPreview]:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        page = paging.of_query(session, flyers_of(edition), lambda flyer: flyer)
        flyers = _with_first_of_versions(session, edition, page.items)
    return Page(items=previews_of(PrintOrder(backend, edition, flyers), page.items), total=page.total, **dict(paging))


def get_preview(backend: Backend, name: str, number: int, group: int) -> FlyerPreview:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        flyer = find_flyer(session, edition, group)
        flyers = _with_first_of_versions(session, edition, [flyer])
    return previews_of(PrintOrder(backend, edition, flyers), [flyer])[0]


def page_image(backend: Backend, name: str, number: int, group: int, page: int, large: bool) -> tuple[bytes, str]:
    """A page of the group's flyer as WebP, and its stamp. Pages count from 1."""
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        flyer = find_flyer(session, edition, group)
        flyers = _with_first_of_versions(session, edition, [flyer])
    order = PrintOrder(backend, edition, flyers)
    artwork = artwork_of(order)
    if page > len(pages := pages_of(artwork, flyer.version)):
        raise NotFound(f"The flyer of group {group} has no page {page}.")
    stamp, pixels = _stamp(artwork, pages[page - 1]), LARGE if large else THUMBNAIL

    def draw() -> bytes:
        return typesetter_for(backend, artwork.settings).page_image(artwork, pages[page - 1], order.jpeg, pixels)

    return cached_one(backend.cache, edition.cache_space, f"page:{stamp}:{pixels}".encode(), draw), stamp


def _with_first_of_versions(session: Session, edition: EditionRow, flyers: list[FlyerRow]) -> list[FlyerRow]:
    """A version is printed as its first group ranks the items."""
    versions = FlyerRow.version.in_({each.version for each in flyers})
    firsts = (
        select(func.min(FlyerRow.group)).filter_by(edition_id=edition.id).where(versions).group_by(FlyerRow.version)
    )
    wanted = FlyerRow.group.in_(firsts.correlate(None)) | FlyerRow.group.in_([each.group for each in flyers])
    return list(session.scalars(flyers_of(edition).where(wanted)))


def previews_of(order: PrintOrder, shown: list[FlyerRow]) -> list[FlyerPreview]:
    """`shown` are among the order's flyers."""
    if not shown:
        return []
    artwork = artwork_of(order)
    return [
        FlyerPreview(
            edition=order.edition.number,
            profile=profile_of(flyer),
            items=[FlyerItem.model_validate(each) for each in flyer.items],
            pages=[
                PagePreview(stamp=_stamp(artwork, page), text=_text(artwork, page))
                for page in pages_of(artwork, flyer.version)
            ],
            trimmed_mm=artwork.settings.trimmed_mm,
        )
        for flyer in shown
    ]


def _stamp(artwork: Flyers, page: PrintedPage) -> str:
    return hashlib.sha256(repr((artwork.settings, artwork.dates, artwork.logo, page)).encode()).hexdigest()[:20]


def _text(artwork: Flyers, page: PrintedPage) -> str:
    layout = artwork.settings
    said = [page.code, layout.headline, artwork.dates.span, layout.subline]
    if page.is_back:
        said += [layout.back_text, layout.return_address, "A clear panel for the address"]
    else:
        for heading, items in groupby(page.items, lambda each: each.heading):
            offers = (f"{each.title} {each.price}{each.was_price and ', was '}{each.was_price}" for each in items)
            said += [heading, "; ".join(map(str.strip, offers))]
        said.append(layout.small_print)
    return ". ".join(filter(None, said))
