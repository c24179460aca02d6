"""Split a history into a known part and the held-out hits."""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.history import History, run_starts
from app.engine.types import Ints, Mask

LIKED = 0.75  # a rating is a hit from this share of the scale up
HORIZON = 30  # days, or a third of a shorter history
SHORTEST_HORIZON = 3
FURTHER = 0.25  # without times, chances cover each user's next entries, up to this share of their count so far


@dataclass(frozen=True)
class Holdout:
    known: History
    users: Ints  # with `items`: the distinct held-out pairs that are hits, sorted
    items: Ints


@dataclass(frozen=True)
class Calendar:
    today: float  # the day after the data ends
    horizon: int

    @property
    def cut(self) -> float:
        """The first day that is held out."""
        return self.today - self.horizon


def calendar_of(history: History) -> Calendar | None:
    """Return None unless most lines have times, and these span enough days to hold the last ones out."""
    if history.days is None or np.isnan(history.days).mean() > 0.5:
        return None
    today = np.floor(history.last_day()) + 1
    horizon = int(min(HORIZON, (today - np.floor(np.nanmin(history.days))) // 3))
    return Calendar(float(today), horizon) if horizon >= SHORTEST_HORIZON else None


def liked_from(history: History) -> float:
    """Return the lowest rating that counts as a hit, where the top quarter of the scale starts."""
    lowest, highest = float(history.values.min()), float(history.values.max())
    return float(np.float32(lowest + LIKED * (highest - lowest)))


def last_days(history: History, calendar: Calendar) -> Holdout:
    assert history.days is not None
    later = history.days >= calendar.cut
    return replace(held_out(history, later & (history.days < calendar.today)), known=history.select(~later))


def held_out(history: History, hidden: Mask) -> Holdout:
    return Holdout(history.select(~hidden), *hit_pairs(history, hidden))


def hit_pairs(history: History, rows: Mask) -> tuple[Ints, Ints]:
    """Return the users and items of the distinct pairs among `rows` that are hits: purchases, or liked ratings."""
    hit = rows & (history.values >= liked_from(history)) if history.kind == "ratings" else rows
    users, items = history.users[hit], history.items[hit]
    distinct = run_starts(users, items)
    return users[distinct], items[distinct]
