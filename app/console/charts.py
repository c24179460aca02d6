"""Where a chart's marks go. Places are percentages of the plot, so it fits any width while its text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from app.engine.types import Floats
from app.services.editions.editions import GroupProfile

TICKS = 4
LABEL_WIDTH = 0.08  # of the plot
LABELLED_GROUPS = 30
SMALLEST_MAP = np.array([300, 184])  # in pixels


class Point(NamedTuple):
    groups: int
    value: float
    interval: Sequence[float] | None = None


@dataclass(frozen=True)
class Curves:
    """Measures against the number of flyers, on a logarithmic axis, with level lines to compare them with."""

    series: dict[str, list[Point]]
    levels: dict[str, float]

    @cached_property
    def columns(self) -> list[int]:
        return sorted({point.groups for points in self.series.values() for point in points})

    @property
    def labelled_columns(self) -> list[int]:
        """Those with room for their label, on a phone too."""
        kept = self.columns[:1]
        for groups in self.columns[1:]:
            if self._across(groups) - self._across(kept[-1]) >= LABEL_WIDTH:
                kept.append(groups)
        return kept

    @cached_property
    def ticks(self) -> list[float]:
        values = [v for points in self.series.values() for p in points for v in (p.value, *(p.interval or ()))]
        return round_ticks([*values, *self.levels.values()] or [0])

    @property
    def tick_format(self) -> str:
        step = round(self.ticks[1] - self.ticks[0], 12)
        return f",.{max(0, -math.floor(math.log10(step)))}f"

    def _across(self, groups: int) -> float:
        first, last = self.columns[0], self.columns[-1]
        return 0.04 + 0.92 * math.log(groups / first) / math.log(last / first) if last > first else 0.5

    def x(self, groups: int) -> str:
        return percent(self._across(groups))

    def y(self, value: float) -> str:
        low, *_, high = self.ticks
        return percent((high - value) / (high - low))


def gain_curve(backtest: dict[str, Any]) -> Curves:
    gains = {row["groups"]: row["gain"] for row in backtest["rows"]}
    points = [Point(groups, gain["mean"], (gain["low"], gain["high"])) for groups, gain in sorted(gains.items())]
    return Curves({"Gain": points}, {"One popular flyer": 0})


def evaluation_curves(evaluation: dict[str, Any]) -> dict[str, Curves]:
    """By measure. A row with no number of groups, where each user has their own predictions, is for the table only."""
    curves = {measure: Curves({}, {}) for measure in ("rmse", "hits")}
    for row in evaluation["rows"]:
        for measure, chart in curves.items():
            if isinstance(row["groups"], int) and row[measure] is not None:
                chart.series.setdefault(row["method"], []).append(Point(row["groups"], row[measure]))
    return curves


def round_ticks(values: Sequence[float]) -> list[float]:
    """Two or more round numbers, evenly spaced, that span the values."""
    low, high = min(values), max(values)
    rough = (round(high - low, 9) or round(abs(high), 9) or 1) / TICKS
    unit = 10.0 ** math.floor(math.log10(rough))
    step = unit * next(factor for factor in (1, 2, 5, 10, 20) if factor * unit >= rough)
    first = math.floor(low / step)
    return [round(step * n, 12) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


class Bubble(NamedTuple):
    profile: GroupProfile
    x: str
    y: str
    radius: float
    labelled: bool


def bubbles(profiles: list[GroupProfile]) -> list[Bubble]:
    """A circle's area follows its print run. The largest come first, so that they hide none."""
    largest = max(1, *(profile.print_run for profile in profiles))
    widest = max(6, min(24, 75 / math.sqrt(len(profiles))))
    profiles = sorted(profiles, key=lambda profile: -profile.print_run)
    labelled = len(profiles) <= LABELLED_GROUPS
    radii = np.maximum(9 if labelled else 2.5, [widest * math.sqrt(each.print_run / largest) for each in profiles])
    centres = SMALLEST_MAP * (0.5 + 0.4 * np.array([each.place for each in profiles]))
    centres = _parted(centres, radii) if labelled else centres
    return [
        Bubble(profile, percent(x), percent(y), round(radius, 1), labelled)
        for profile, (x, y), radius in zip(profiles, centres / SMALLEST_MAP, radii, strict=True)
    ]


def _parted(centres: Floats, radii: Floats) -> Floats:
    """Circles that overlap push each other aside, so that every label can be read."""
    centres = centres + np.random.default_rng(0).normal(0, 0.1, centres.shape)  # twins need a direction
    for _ in range(30):
        apart = centres[:, None] - centres
        distance = np.linalg.norm(apart, axis=2).clip(1e-9)
        overlap = (radii[:, None] + radii - distance).clip(0)
        centres += (apart * (overlap / distance / 2)[..., None]).sum(axis=1)
        centres = centres.clip(radii[:, None], SMALLEST_MAP - radii[:, None])
    return centres


def centred(value: float, furthest: float) -> str:
    return percent(0.5 + 0.47 * value / (furthest or 1))


def percent(share: float) -> str:
    return f"{100 * share:.2f}%"
