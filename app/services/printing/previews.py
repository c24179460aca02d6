"""Flyers as the console shows them: with every attribute, their pictures and the print layout."""

from pydantic import BaseModel

from app.formats.write.flyers import PrintSettings
from app.services.common.paging import Page, Paging
from app.services.datasets.pictures import Picture
from app.services.editions.editions import GroupProfile, find_edition, flyers_of, profile_of
from app.services.editions.flyers import FlyerItem, find_flyer
from app.services.printing.order import PrintOrder
from app.storage.backend import Backend
from app.storage.tables import EditionRow, FlyerRow


class FlyerPreview(BaseModel):
    profile: GroupProfile
    items: list[FlyerItem]
    pictures: dict[str, Picture]  # by item
    layout: PrintSettings


def _previews(backend: Backend, edition: EditionRow, flyers: list[FlyerRow]) -> list[FlyerPreview]:
    order = PrintOrder(backend, edition, flyers)
    shared = {"pictures": order.pictures, "layout": order.settings.print}
    return [
        FlyerPreview.model_validate({"profile": profile_of(each), "items": each.items, **shared}) for each in flyers
    ]


def list_previews(backend: Backend, name: str, number: int | None, paging: Paging) -> Page[FlyerPreview]:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        page = paging.of_query(session, flyers_of(edition), lambda flyer: flyer)
    return Page(items=_previews(backend, edition, page.items), total=page.total, **dict(paging))


def get_preview(backend: Backend, name: str, number: int, group: int) -> FlyerPreview:
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        flyer = find_flyer(session, edition, group)
    return _previews(backend, edition, [flyer])[0]
