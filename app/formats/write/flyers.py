"""What is printed, and how it should look."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029], " ")
PICTURE_ENDING = re.compile(r"\.(jpe?g|png|webp|tiff?|gif|bmp)$", re.IGNORECASE)
PAGE_ITEMS = 24
PAGE_SIZES = {  # in millimetres, once trimmed
    "A3": (297, 420),
    "A4": (210, 297),
    "A5": (148, 210),
    "A6": (105, 148),
    "letter": (215.9, 279.4),
    "half-letter": (139.7, 215.9),
    "tabloid": (279.4, 431.8),
}
if TYPE_CHECKING:
    PageName = str
else:
    PageName = Literal[*PAGE_SIZES]

Side = Annotated[float, Field(ge=90, le=600)]
Line = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]


class PrintSettings(BaseModel):
    """They apply at once, to every edition that is not locked."""

    model_config = ConfigDict(extra="forbid")

    page_size: PageName | tuple[Side, Side] = Field("A4", description="A name, or width and height in millimetres.")
    bleed_mm: float = Field(3, ge=0, le=20)
    headline: Line = Field("Picked for you", max_length=80)
    subline: Line = Field("", max_length=120, examples=["In store from 2 to 15 March"])
    small_print: Line = Field("", max_length=400, examples=["While stocks last."])
    colour: str = Field("#c8321e", pattern=r"^#[0-9a-fA-F]{6}$", description="Of the masthead and the prices.")
    price_prefix: Line = Field("", max_length=8, description="Printed before each price.", examples=["£"])
    price_suffix: Line = Field("", max_length=8, description="Printed after each price.")
    font: Line = Field("Inter", max_length=120, description="Inter, or a family in FLYERKIT_FONT_DIR.")

    @property
    def trimmed_mm(self) -> tuple[float, float]:
        return PAGE_SIZES[self.page_size] if isinstance(self.page_size, str) else self.page_size

    def picture_pixels(self, flyer_size: int) -> int:
        """Estimate the pixels that a picture's longest side needs for 300 dpi, on a flyer of this many items."""
        on_a_page = flyer_size / math.ceil(flyer_size / PAGE_ITEMS)
        return round(0.65 * math.sqrt(math.prod(self.trimmed_mm) / on_a_page) * 300 / 25.4)


@dataclass(frozen=True)
class PrintedItem:
    item: str
    title: str
    price: str = ""
    picture: str = ""  # a file name
    attributes: dict[str, str] = field(default_factory=dict)


Flyers = dict[str, list[PrintedItem]]  # by version code


def one_line(text: str) -> str:
    """Line breaks and other control characters become spaces."""
    return text.translate(CONTROLS).strip()


def base_name(path: str) -> str:
    return unicodedata.normalize("NFC", re.split(r"[/\\]", path)[-1])
