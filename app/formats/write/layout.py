"""Where everything goes on a flyer's pages: the masthead, the cards, the small print and the back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from app.formats.write.cards import Card, scale_of
from app.formats.write.flyers import Flyers, PrintedItem, one_line, tidy_lines
from app.formats.write.grid import Box, Grid, Run, best_blocks
from app.formats.write.shapes import BOLD, LINE, POINT, SMALLEST, Panel, Picture, Shape, Words, height_of, length_of

PAGE_ITEMS = 24
SAFE_MARGIN = 5  # nothing that matters comes nearer to the cut
SMALLEST_TEASER = 42  # the side of a card on the back


@dataclass(frozen=True)
class Page:
    code: str
    items: list[PrintedItem]
    is_first: bool = False
    is_back: bool = False


def pages_of(flyers: Flyers, version: str) -> list[Page]:
    """A large flyer is spread evenly. With a back the count is even, so that each version fills whole sheets."""
    items, back = flyers.versions[version], flyers.settings.back
    count = math.ceil(len(items) / PAGE_ITEMS)
    count += back and count % 2 == 0
    pages = [
        Page(
            version if count == 1 else f"{version} · {at + 1}/{count}",
            items[at * len(items) // count : (at + 1) * len(items) // count],
            is_first=at == 0,
        )
        for at in range(count)
    ]
    return [*pages, Page(version, items, is_back=True)] if back else pages


class Layout:
    def __init__(self, flyers: Flyers) -> None:
        self.flyers, self.settings, self.bleed = flyers, flyers.settings, flyers.settings.bleed_mm
        self.page = Box(0, 0, *self.settings.trimmed_mm)
        self.unit = math.sqrt(self.page.area / (210 * 297))  # a millimetre on A4
        self.margin, self.gap = max(9 * self.unit, SAFE_MARGIN), 2.6 * self.unit

    def shapes(self, page: Page) -> list[Shape]:
        """In the order in which they are drawn."""
        if page.is_back:
            return self._back(page)
        top, room = self._masthead(self.page)
        bottom, room = self._footer(room, tidy_lines(self.settings.small_print), page.code)
        return [*top, *self._cards(page.items, room, page.is_first), *bottom]

    def _bled(self, box: Box) -> Box:
        """Extend the sides that lie on the page's edge into the bleed."""
        left, top = (self.bleed * (edge == 0) for edge in (box.x, box.y))
        right = self.bleed * math.isclose(box.x + box.width, self.page.width)
        bottom = self.bleed * math.isclose(box.y + box.height, self.page.height)
        return Box(box.x - left, box.y - top, box.width + left + right, box.height + top + bottom)

    def _within_margins(self, box: Box) -> Box:
        return box._replace(x=box.x + self.margin, width=box.width - 2 * self.margin)

    def _masthead(self, region: Box) -> tuple[list[Shape], Box]:
        """The headline, logo, dates and subline, with the room that they leave."""
        unit, headline = self.unit, one_line(self.settings.headline)
        usual = min(34 * unit, 0.25 * region.height)
        room = self._within_margins(region)
        logo_width = min(1.4 * usual, 0.3 * room.width) if self.flyers.logo else 0
        words, logo = room.split_left(room.width - logo_width - 2 * self.gap * bool(logo_width), 2 * self.gap)
        top, foot = max(0.22 * usual, SAFE_MARGIN), 0.16 * usual
        height = max(usual, top + height_of(headline, 10 * POINT, words.width) + foot)
        band, rest = region.split_top(height)
        words = words._replace(y=top, height=height - top - foot)
        size = min(17 * unit, max(0.98 * words.width / max(length_of(headline), 1), 0.5 * words.height))
        shapes: list[Shape] = [
            Panel(self._bled(region), "ground"),
            Panel(self._bled(band), "brand"),
            Words(words, headline, size, BOLD, "on-brand", down="horizon"),
        ]
        if self.flyers.logo:  # pictures are stored on white, so it needs a white ground
            tile = logo._replace(y=words.y, height=words.height)
            shapes += [Panel(tile, "white", 0.7 * self.gap), Picture(tile.inset(0.6 * self.gap), self.flyers.logo)]
        strip, height = self._strip(rest)
        return [*shapes, *strip], self._within_margins(rest.split_top(height, 2 * self.gap)[1])

    def _strip(self, region: Box) -> tuple[list[Shape], float]:
        """The subline and the dates, and their height. They are black on a pale ground, since they may be small."""
        subline, dates = one_line(self.settings.subline), self.flyers.dates.span
        if not subline and not dates:
            return [], 0
        room, pad, size = self._within_margins(region), 2.2 * self.unit, max(4.6 * self.unit, 7 * POINT)
        width = min(length_of(dates) * size * 1.1, 0.45 * room.width) if subline else room.width
        left, right = room.split_left(width, self.gap * bool(dates))
        small = max(0.75 * size, 6 * POINT)
        height = max(LINE * size, height_of(subline, small, right.width) if subline else 0)
        left, right = (box._replace(y=region.y + pad, height=height) for box in (left, right))
        return [
            Panel(self._bled(region._replace(height=height + 2 * pad)), "tint"),
            Words(left, dates, size, BOLD, down="horizon"),
            Words(right, subline, size, across="right" if dates else "left", down="horizon"),
        ], height + 2 * pad

    def _footer(self, room: Box, small_print: str, code: str) -> tuple[list[Shape], Box]:
        size = max(2.4 * self.unit, SMALLEST)
        width = room.width - 1.2 * size * length_of(code) - self.gap
        most = max(height_of(one_line(small_print), size, width), 0.25 * room.height)  # however many line breaks
        height = max(min(height_of(small_print, size, width), most), size)
        edge = max(0.7 * self.margin, SAFE_MARGIN)
        room, footer = room.split_top(room.height - edge - height - self.gap, self.gap)
        left, right = footer._replace(height=height).split_left(width, self.gap)
        return [
            Words(left, small_print, size, down="bottom"),
            Words(right, code, size, BOLD, across="right", down="bottom"),
        ], room

    def _cards(self, items: list[PrintedItem], room: Box, has_lead: bool, headed: bool = True) -> Iterator[Shape]:
        runs = [(heading, list(run)) for heading, run in groupby(items, lambda each: one_line(each.heading) * headed)]
        shape = 0.85 if any(each.picture for each in items) else 1.35
        heading_height, radius = max(8 * self.unit, 3.6), 0.7 * self.gap
        grid = Grid(room, self.gap, heading_height, shape, has_lead)
        blocks = best_blocks(grid, tuple(Run(len(run), bool(heading)) for heading, run in runs))
        for (heading, _), block in zip(runs, blocks, strict=True):
            if heading:
                yield Panel(block.box, "tint", 1.5 * radius)
                box = block.box._replace(height=heading_height).inset(0.15 * heading_height)
                box = box.split_left(0.6 * self.gap)[1]
                yield Words(box, heading, 0.62 * heading_height, BOLD, down="horizon")
        cells = [cell for block in blocks for cell in block.cells]
        scale = min(map(scale_of, cells))
        for at, (printed, cell) in enumerate(zip(items, cells, strict=True)):
            is_lead = has_lead and at == 0
            yield from Card(printed, cell, scale_of(cell) if is_lead else scale, is_lead).shapes(radius)

    def _back(self, page: Page) -> list[Shape]:
        """The masthead, the message and the first items that there is room for, above or beside a clear panel."""
        width, height = self.settings.trimmed_mm
        if width > 1.2 * height:
            region, panel = self.page.split_left(width - min(110, 0.55 * width))
        else:
            region, panel = self.page.split_top(height - min(max(74, height / 3), 99, 0.5 * height))
        top, below = self._masthead(region)
        bottom, room = self._footer(below, tidy_lines(self.settings.small_print), page.code)
        message = tidy_lines(self.settings.back_text)
        size = max(5 * self.unit, 8 * POINT)
        words, rest = room.split_top(height_of(message, size, room.width), self.gap * bool(message))
        side = max(SMALLEST_TEASER * math.sqrt(self.unit), rest.width / 3.5)
        if rest.height < 0.7 * side:  # with no prices, the small print is not needed
            bottom, words = self._footer(below, "", page.code)
            teasers = []
        else:
            count = max(1, int(rest.width / side)) * max(1, int(rest.height / side))
            teasers = list(self._cards(page.items[:count], rest, has_lead=False, headed=False))
        sender = panel.inset(self.margin)
        sender = sender._replace(width=0.55 * sender.width, height=12)  # the postage goes to its right
        return [
            *top,
            Words(words, message, size),
            *teasers,
            *bottom,
            Words(sender, tidy_lines(self.settings.return_address), 7 * POINT),
        ]


def every_page(flyers: Flyers) -> Iterator[list[Shape]]:
    layout = Layout(flyers)
    return (layout.shapes(page) for version in flyers.versions for page in pages_of(flyers, version))
