"""One item's card: its title, picture and price tag."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from app.formats.write import shapes
from app.formats.write.flyers import PrintedItem, one_line
from app.formats.write.grid import Box
from app.formats.write.shapes import LINE, POINT, SMALLEST, Panel, Picture, Shape, Tag, Words, height_of, length_of

LONGEST_TITLE = 240
LARGEST_PICTURE = 150  # a stored picture has 200 dpi at this size
SMALLEST_PICTURE = 6  # a smaller one shows nothing, and nor does one with less than half of this above the tag
WIDE = 1.45  # a card of this shape has its picture beside the words


def scale_of(cell: Box) -> float:
    """The side of a square that takes the same size of type."""
    return min(math.sqrt(cell.area), 1.7 * min(cell.width, cell.height))


@dataclass(frozen=True)
class Card:
    printed: PrintedItem
    cell: Box
    scale: float  # cards that share it have one size of type
    is_lead: bool
    lost_picture: bool = False

    def shapes(self, radius: float) -> Iterator[Shape]:
        printed, size = self.printed, max(0.21 * self.scale**0.73, 6 * POINT)
        room = words = self.cell.inset(min(0.06 * self.scale, 0.08 * min(self.cell.width, self.cell.height)))
        is_wide = self.cell.width > WIDE * self.cell.height
        if printed.picture and is_wide:
            picture, words = room.split_left(min(1.2 * room.height, 0.46 * room.width), room.x - self.cell.x)
        tag = self._tag(words, size)
        above = words._replace(height=words.height - tag.box.height - 0.2 * size)
        if printed.picture and not is_wide:
            size *= 1.15 if self.is_lead else 1
            above = self._above_picture(above, size)
            picture = room.split_top(above.height, 0.15 * size)[1]
            if printed.price:  # the tag lies over its corner
                picture = picture._replace(
                    width=0.92 * picture.width, height=picture.height - tag.price_height + 0.7 * tag.size
                )
        elif self.is_lead:
            size *= 1.6 if printed.picture else 2.2
        elif not printed.picture:
            size = self._grown(above, size)
        if printed.picture and not _shows(picture, tag):
            yield from replace(self, printed=replace(printed, picture=""), lost_picture=True).shapes(radius)
            return
        on_brand = self.is_lead and not printed.picture and self._fits(above, 10 * POINT)
        yield Panel(self.cell, "brand" if on_brand else "white", radius)
        if printed.picture:
            yield Picture(_at_most(picture, LARGEST_PICTURE), printed.picture)
        elif not on_brand and (label := self._label(above, size)):
            yield label
            above = above.split_top(1.5 * label.size)[1]
        weight = shapes.BOLD if self.is_lead or (not printed.picture and size > 7 * POINT) else shapes.REGULAR
        down = "top" if printed.picture or printed.price else "horizon"
        ink = "on-brand" if on_brand else "black"
        yield Words(
            above, self._title, size, weight, ink, down=down, item=printed.item, displaces_picture=self.lost_picture
        )
        if printed.price:
            yield replace(tag, on_brand=on_brand)

    @property
    def _title(self) -> str:
        title = one_line(self.printed.title)
        return title if len(title) <= LONGEST_TITLE else title[: LONGEST_TITLE - 1] + "…"

    def _tag(self, room: Box, title_size: float) -> Tag:
        printed = self.printed
        size = title_size * (2 if printed.picture else 2.4) * (1.15 if self.is_lead else 1)
        size = max(min(max(size, 9.2 * POINT), 0.32 * room.height), SMALLEST)
        price, was = one_line(printed.price), one_line(printed.was_price)
        saving = printed.saving_percent and f"−{printed.saving_percent}"
        size, price_height = _lettered(price, size, room.width, 0.42 * room.height)
        was_size, was_height = _lettered(was, max(0.44 * size, SMALLEST), room.width, 0.2 * room.height)
        is_stacked = bool(saving) and _size_on_one_line(f"{was} {saving}", room.width) < SMALLEST
        height = price_height + was_height + LINE * was_size * is_stacked
        shrunk = min(1, 0.75 * room.height / height) if height else 1  # the title needs the rest
        box = room.split_top(room.height - shrunk * height)[1]
        return Tag(box, price, was, saving, shrunk * size, shrunk * was_size, shrunk * price_height, is_stacked)

    def _above_picture(self, room: Box, size: float) -> Box:
        """Most titles get two lines, so that the pictures line up. A long one takes what it needs to stay whole."""
        wanted = max(height_of(self._title, size, room.width), LINE * size * (1 if self.is_lead else 2))
        needed = height_of(self._title, 1.2 * SMALLEST, room.width)
        return room._replace(height=min(wanted, max(0.28 * self.cell.height, needed), room.height))

    def _grown(self, room: Box, size: float) -> float:
        """A title with room to itself is set larger."""
        return next((size * step for step in (1.7, 1.35, 1.15) if self._fits(room, size * step)), size)

    def _fits(self, room: Box, size: float) -> bool:
        """Whether the title does, with no word broken."""
        widest = max(map(length_of, self._title.split()), default=0)
        return height_of(self._title, size, room.width) < 0.95 * room.height and widest * size < room.width

    def _label(self, room: Box, title_size: float) -> Words | None:
        """The item's category, if no heading says it and there is room to spare."""
        text, size = self.printed.category, max(0.13 * self.scale**0.73, SMALLEST)
        spare = room.height - height_of(self._title, 0.9 * title_size, room.width)
        if not text or self.printed.heading or spare < 1.5 * size or length_of(text) * size > room.width:
            return None
        return Words(room._replace(height=size), text, size)


def _size_on_one_line(text: str, width: float) -> float:
    """Of a tag, with its bold figures and its padding."""
    return width / (1.15 * length_of(text) + 0.7)


def _lettered(price: str, size: float, width: float, most_height: float) -> tuple[float, float]:
    """The size of a price's type, and the height of its tag. Wording wraps before it gets much smaller."""
    least = max(0.6 * size, 1.2 * SMALLEST) if " " in price else SMALLEST
    if (fitting := _size_on_one_line(price, width)) >= min(least, size):
        size = min(size, 1.15 * fitting)  # the estimate is cautious, and flyer.typ finds the exact size
        return size, 1.3 * size * bool(price)
    while True:
        height = height_of(price, 1.1 * size, width - 0.6 * size) / 1.1 + 0.2 * size
        if height <= most_height or size <= SMALLEST:
            return size, height
        size = max(0.92 * size, SMALLEST)


def _shows(picture: Box, tag: Tag) -> bool:
    is_beside = picture.x + picture.width <= tag.box.x
    is_clear = is_beside or tag.box.y - picture.y >= SMALLEST_PICTURE / 2
    return is_clear and min(picture.width, picture.height) >= SMALLEST_PICTURE


def _at_most(box: Box, side: float) -> Box:
    width, height = min(box.width, side), min(box.height, side)
    return Box(box.x + (box.width - width) / 2, box.y + (box.height - height) / 2, width, height)
