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
                picture = picture._replace(width=0.92 * picture.width, height=picture.height - 0.6 * tag.size)
        elif self.is_lead:
            size *= 1.6 if printed.picture else 2.2
        elif not printed.picture:
            size = self._grown(above, size)
        on_brand = (
            self.is_lead and not printed.picture and height_of(self._title, 10 * POINT, above.width) < above.height
        )
        yield Panel(self.cell, "brand" if on_brand else "white", radius)
        if printed.picture:
            yield Picture(_at_most(picture, LARGEST_PICTURE), printed.picture)
        elif not on_brand and (label := self._label(above, size)):
            yield label
            above = above.split_top(1.5 * label.size)[1]
        weight = shapes.BOLD if self.is_lead or (not printed.picture and size > 7 * POINT) else shapes.REGULAR
        down = "top" if printed.picture or printed.price else "horizon"
        yield Words(above, self._title, size, weight, "on-brand" if on_brand else "black", down=down, item=printed.item)
        if printed.price:
            yield replace(tag, on_brand=on_brand)

    @property
    def _title(self) -> str:
        title = one_line(self.printed.title)
        return title if len(title) <= LONGEST_TITLE else title[: LONGEST_TITLE - 1] + "…"

    def _tag(self, room: Box, title_size: float) -> Tag:
        printed = self.printed
        size = title_size * (2 if printed.picture else 2.4) * (1.15 if self.is_lead else 1)
        size = min(max(size, 9.2 * POINT), 0.32 * room.height)
        was_size = max(0.44 * size, SMALLEST)
        height = min(1.3 * size * bool(printed.price) + 1.3 * was_size * bool(printed.was_price), 0.7 * room.height)
        saving = printed.saving_percent and f"−{printed.saving_percent}"
        box = room.split_top(room.height - height)[1]
        return Tag(box, one_line(printed.price), one_line(printed.was_price), saving, size, was_size)

    def _above_picture(self, room: Box, size: float) -> Box:
        """Most titles get two lines, so that the pictures line up. A long one takes what it needs to stay whole."""
        wanted = max(height_of(self._title, size, room.width), LINE * size * (1 if self.is_lead else 2))
        needed = height_of(self._title, 1.2 * SMALLEST, room.width)
        return room._replace(height=min(wanted, max(0.28 * self.cell.height, needed), room.height))

    def _grown(self, room: Box, size: float) -> float:
        """A title with room to itself is set larger."""
        widest = max(map(length_of, self._title.split()), default=0)
        fitting = (
            each
            for each in (size * step for step in (1.7, 1.35, 1.15))
            if height_of(self._title, each, room.width) < 0.95 * room.height and widest * each < room.width
        )
        return next(fitting, size)

    def _label(self, room: Box, title_size: float) -> Words | None:
        """The item's category, if no heading says it and there is room to spare."""
        text, size = self.printed.category, max(0.13 * self.scale**0.73, SMALLEST)
        spare = room.height - height_of(self._title, 0.9 * title_size, room.width)
        if not text or self.printed.heading or spare < 1.5 * size or length_of(text) * size > room.width:
            return None
        return Words(room._replace(height=size), text, size)


def _at_most(box: Box, side: float) -> Box:
    width, height = min(box.width, side), min(box.height, side)
    return Box(box.x + (box.width - width) / 2, box.y + (box.height - height) / 2, width, height)
