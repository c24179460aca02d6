"""What only the laid-out pages can tell: whether they print, which titles are cut, and which pictures are too small."""

import hashlib
from itertools import chain

from pydantic import BaseModel, Field

from app.errors import BadInput
from app.formats.write.flyers import Flyers
from app.formats.write.layout import every_page
from app.formats.write.shapes import Picture, Shape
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
    small_pictures: list[SmallPicture] = Field(description=f"Those under {LEAST_DPI} dpi where they are largest.")


def proof_of(order: PrintOrder) -> Proof:
    artwork = artwork_of(order)
    try:
        typesetter = typesetter_for(order.backend, artwork.settings)
        typesetter.require_printable(artwork)
    except BadInput as refusal:  # never cached, since the operator may add the font
        return Proof(unprintable=str(refusal), cut_titles=[], small_pictures=_small_pictures(order, _shapes(artwork)))

    def measure() -> bytes:
        shapes = _shapes(artwork)
        cut, small = sorted(typesetter.cut_titles(artwork, shapes)), _small_pictures(order, shapes)
        return Proof(unprintable=None, cut_titles=cut, small_pictures=small).model_dump_json().encode()

    key = b"proof:" + hashlib.sha256(repr((artwork, order.pictures)).encode()).digest()
    return Proof.model_validate_json(cached_one(order.backend.cache, order.edition.cache_space, key, measure))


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
