"""What only the laid-out pages can tell: whether they print, and which words and pictures do not fit."""

import hashlib
from itertools import chain

from pydantic import BaseModel, Field

from app.errors import BadInput
from app.formats.write.flyers import Flyers
from app.formats.write.layout import every_page
from app.formats.write.shapes import Picture, Shape, Words
from app.services.campaigns.printable import typesetter_for
from app.services.datasets.pictures import picture_size
from app.services.printing.artwork import artwork_of
from app.services.printing.order import LOGO_KEY, PrintOrder
from app.storage.cache import cached_one

LEAST_DPI = 150


class SmallPicture(BaseModel):
    item: str | None = Field(description="Null for the logo.", examples=["85123A"])
    picture: str = Field(examples=["85123A.jpg"])
    dpi: int = Field(examples=[96])


class Proof(BaseModel):
    unprintable: str | None = Field(description="Why the PDF would be refused.", examples=[None])
    cut_titles: list[str] = Field(description="Items whose titles do not fit, and end in an ellipsis.")
    small_type: list[str] = Field(description="Prices and wording that fit only in type under 5.5 pt.")
    omitted_pictures: list[str] = Field(description="Items whose picture is left off a card with no room for it.")
    small_pictures: list[SmallPicture] = Field(description=f"Those under {LEAST_DPI} dpi where they are largest.")


def proof_of(order: PrintOrder) -> Proof:
    artwork = artwork_of(order)
    try:
        typesetter = typesetter_for(order.backend, artwork.settings)
        typesetter.require_printable(artwork)
    except BadInput as refusal:  # never cached, since the operator may add the font
        return _proof(order, _shapes(artwork), str(refusal), [], [])

    def measure() -> bytes:
        shapes = _shapes(artwork)
        return _proof(order, shapes, None, *typesetter.misfits(artwork, shapes)).model_dump_json().encode()

    key = b"page-proof:" + hashlib.sha256(repr((artwork, order.pictures)).encode()).digest()
    return Proof.model_validate_json(cached_one(order.backend.cache, order.edition.cache_space, key, measure))


def _proof(
    order: PrintOrder, shapes: set[Shape], unprintable: str | None, cut_titles: list[str], small_type: list[str]
) -> Proof:
    omitted = {each.item for each in shapes if isinstance(each, Words) and each.item and each.displaces_picture}
    return Proof(
        unprintable=unprintable,
        cut_titles=cut_titles,
        small_type=small_type,
        omitted_pictures=sorted(omitted),
        small_pictures=_small_pictures(order, shapes),
    )


def _shapes(artwork: Flyers) -> set[Shape]:
    return set(chain.from_iterable(every_page(artwork)))


def _small_pictures(order: PrintOrder, shapes: set[Shape]) -> list[SmallPicture]:
    least: dict[str, float] = {}  # dpi by file name
    for shape in shapes:
        if isinstance(shape, Picture):
            width, height = picture_size(order.backend, order.picture_files[shape.file])
            dpi = 25.4 * max(width / shape.box.width, height / shape.box.height)
            least[shape.file] = min(dpi, least.get(shape.file, dpi))
    return [
        SmallPicture(item=None if key == LOGO_KEY else key, picture=picture.name, dpi=int(least[picture.print_name]))
        for key, picture in sorted(order.pictures.items())
        if least.get(picture.print_name, LEAST_DPI) < LEAST_DPI
    ]
