"""What a page is made of. flyer.typ has a function of the same name for each. Lengths are in millimetres."""

import math
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from app.formats.write.grid import Box

POINT = 25.4 / 72
SMALLEST = 5.5 * POINT
LINE = 1.2  # the distance between lines, as a multiple of the type size
REGULAR, BOLD = 500, 800


@dataclass(frozen=True)
class Panel:
    box: Box
    fill: str  # a name in the palette
    radius: float = 0


@dataclass(frozen=True)
class Words:
    """Set as large as fits, up to `size`. They are never cut, unless they are the title of an `item`."""

    box: Box
    text: str
    size: float
    weight: int = REGULAR
    fill: str = "black"
    across: str = "left"
    down: str = "top"
    item: str | None = None
    displaces_picture: bool = False  # the item has one, but its card has no room for it

    @property
    def may_overflow(self) -> bool:
        """False if it would fit at the smallest size even with the widest letters and lines that are half empty."""
        lines = sum(math.ceil(2 * 1.1 * len(line) * SMALLEST / self.box.width) for line in self.text.splitlines())
        return lines * LINE * SMALLEST > self.box.height


@dataclass(frozen=True)
class Picture:
    box: Box
    file: str


@dataclass(frozen=True)
class Tag:
    """A price in the bottom right corner of its box, under the was-price and the saving."""

    box: Box
    price: str
    was: str
    saving: str
    size: float
    was_size: float
    price_height: float  # the rest of the box is for the was-price and the saving
    is_stacked: bool  # the saving stands above the was-price, not beside it
    on_brand: bool = False

    @property
    def may_overflow(self) -> bool:
        """False if each line would fit at the smallest size even with the widest letters."""
        longest = max(len(self.price), len(self.was + self.saving))
        return 1.1 * (longest + 1) * SMALLEST > self.box.width or min(self.size, self.was_size) < SMALLEST


Shape = Panel | Words | Picture | Tag


@lru_cache(maxsize=4096)
def length_of(text: str) -> float:
    """A generous estimate, as a multiple of the type size."""
    return sum(1 if unicodedata.east_asian_width(each) in "WF" else 0.7 if each.isupper() else 0.56 for each in text)


def height_of(text: str, size: float, width: float) -> float:
    """A generous estimate of the height that the text needs."""
    return LINE * size * sum(math.ceil(1.1 * length_of(line) * size / width) or 1 for line in text.splitlines())
