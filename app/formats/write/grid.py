"""Divide an area among a page's items: a large cell for the lead item, and a rectangle for each section."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from statistics import fmean, pvariance
from typing import NamedTuple

MOST_COLUMNS = 12
LEAD_AREA = 3.5  # how many times as large as the others the lead item should be


class Box(NamedTuple):
    """In millimetres from the top left corner of the trimmed page."""

    x: float
    y: float
    width: float
    height: float

    @property
    def area(self) -> float:
        return self.width * self.height

    def inset(self, by: float) -> Box:
        return Box(self.x + by, self.y + by, self.width - 2 * by, self.height - 2 * by)

    def split_top(self, height: float, gap: float = 0) -> tuple[Box, Box]:
        """A strip of that height, and what is left below it."""
        return self._replace(height=height), self._replace(y=self.y + height + gap, height=self.height - height - gap)

    def split_left(self, width: float, gap: float = 0) -> tuple[Box, Box]:
        return self._replace(width=width), self._replace(x=self.x + width + gap, width=self.width - width - gap)

    def columns(self, weights: list[int], gap: float) -> list[Box]:
        step = (self.width + gap) / sum(weights)
        return [
            self._replace(x=self.x + sum(weights[:at]) * step, width=weight * step - gap)
            for at, weight in enumerate(weights)
        ]

    def rows(self, count: int, gap: float) -> list[Box]:
        step = (self.height + gap) / count
        return [self._replace(y=self.y + at * step, height=step - gap) for at in range(count)]


class Run(NamedTuple):
    """Items that follow each other under one heading, or under none."""

    size: int
    headed: bool


class Block(NamedTuple):
    box: Box
    cells: list[Box]


class Span(NamedTuple):
    columns: int
    rows: int


@dataclass(frozen=True)
class Grid:
    area: Box
    gap: float
    heading: float  # the height of a section's heading
    shape: float  # the width over the height that suits a cell
    has_lead: bool

    def arranged(self, runs: tuple[Run, ...], columns: int, lead: Span) -> list[Block] | None:
        """None if the first run is too short to fill the rows beside the lead item."""
        if lead.rows > 1 and runs[0].size - 1 < lead.rows * (columns - lead.columns):
            return None
        slots = [run.size + (math.prod(lead) - 1) * (at == 0) for at, run in enumerate(runs)]
        bands: list[list[int]] = []  # runs that fit into one row stand side by side
        for at in range(len(runs)):
            if bands and sum(slots[each] for each in bands[-1]) + slots[at] <= columns:
                bands[-1].append(at)
            else:
                bands.append([at])
        rows = [math.ceil(slots[band[0]] / columns) for band in bands]
        headings = [self.heading * any(runs[at].headed for at in band) for band in bands]
        step, rest, blocks = (self.area.height + self.gap - sum(headings)) / sum(rows), self.area, []
        for band, count, heading in zip(bands, rows, headings, strict=True):
            strip, rest = rest.split_top(heading + count * step - self.gap, self.gap)
            for at, box in zip(band, strip.columns([slots[at] for at in band], self.gap), strict=True):
                inside = box
                if runs[at].headed:
                    inside = box.inset(0.6 * self.gap).split_top(self.heading - 0.6 * self.gap)[1]
                span = lead if at == 0 else Span(1, 1)
                blocks.append(Block(box, self._cells(inside.rows(count, self.gap), runs[at].size, columns, span)))
        return blocks

    def _cells(self, rows: list[Box], size: int, columns: int, lead: Span) -> list[Box]:
        """The rows beside the lead item are full, and the others share the rest evenly."""
        cells = []
        if lead != (1, 1):
            weights = [lead.columns, *[1] * min(size - 1, columns - lead.columns)]
            beside = [row.columns(weights, self.gap) for row in rows[: lead.rows]]
            first = beside[0][0]._replace(height=lead.rows * (rows[0].height + self.gap) - self.gap)
            cells, rows = [first, *(cell for row in beside for cell in row[1:])], rows[lead.rows :]
        left = size - len(cells)
        for at, row in enumerate(rows):
            cells += row.columns([1] * ((left + at) // len(rows)), self.gap)
        return cells

    def cost(self, blocks: list[Block]) -> float:
        """Cells should have the wanted shape and one size, but for the lead item's, which may be a banner."""
        cells = [cell for block in blocks for cell in block.cells]
        if min(min(cell.width, cell.height) for cell in cells) <= 0:
            return math.inf
        lead = cells.pop(0) if self.has_lead and len(cells) > 1 else None
        areas = [math.log(cell.area) for cell in cells]
        cost = fmean(math.log(cell.width / cell.height / self.shape) ** 2 for cell in cells) + 3 * pvariance(areas)
        if lead:
            cost += 0.5 * (math.log(lead.area / LEAD_AREA) - fmean(areas)) ** 2
            cost += 0.15 * math.log(lead.width / lead.height / 1.4) ** 2
        return cost


@lru_cache(maxsize=256)
def best_blocks(grid: Grid, runs: tuple[Run, ...]) -> list[Block]:
    """A block for each run."""
    spans = [Span(*each) for each in product(range(1, 5), (1, 2))] if grid.has_lead else [Span(1, 1)]
    tried = (
        grid.arranged(runs, columns, lead)
        for columns, lead in product(range(1, MOST_COLUMNS + 1), spans)
        if lead.columns <= columns
    )
    return min(filter(None, tried), key=grid.cost)
