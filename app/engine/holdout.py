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
    horizon: int  # the last days, whose hits are held out
    lead: int = 0  # the days before those, which are neither known nor held out

    @property
    def cut(self) -> float:
        """The first day that is not known."""
        return self.today - self.horizon - self.lead


def calendar_of(history: History) -> Calendar | None:
    """Return None unless most lines have times, and these span enough days to hold the last ones out.

    The held-out days are as many, and as far ahead, as those that chances are wanted for, as far as the history allows.
    """
    if history.days is None or np.isnan(history.days).mean() > 0.5:
        return None
    today = np.floor(history.last_day()) + 1
    span, (starts, ends) = today - np.floor(np.nanmin(history.days)), history.ahead or (today, today + HORIZON)
    horizon = int(min(max(ends - starts, SHORTEST_HORIZON), span // 3))
    lead = int(np.clip(starts - today, 0, max(0, span // 2 - horizon)))
    return Calendar(float(today), horizon, lead) if horizon >= SHORTEST_HORIZON else None


def liked_from(history: History) -> float:
    """Return the lowest rating that counts as a hit, where the top quarter of the scale starts."""
    lowest, highest = float(history.values.min()), float(history.values.max())
    return float(np.float32(lowest + LIKED * (highest - lowest)))


def last_days(history: History, calendar: Calendar) -> Holdout:
    assert history.days is not None
    days = int(calendar.today) - calendar.horizon, int(calendar.today)
    known = replace(history.select(~(history.days >= calendar.cut)), ahead=history.ahead and days)
    return Holdout(known, *hit_pairs(history, (history.days >= days[0]) & (history.days < days[1])))


def held_out(history: History, hidden: Mask) -> Holdout:
    return Holdout(history.select(~hidden), *hit_pairs(history, hidden))


def hit_pairs(history: History, rows: Mask) -> tuple[Ints, Ints]:
    """Return the users and items of the distinct pairs among `rows` that are hits: purchases, or liked ratings."""
    hit = rows & (history.values >= liked_from(history)) if history.kind == "ratings" else rows
    users, items = history.users[hit], history.items[hit]
    distinct = run_starts(users, items)
    return users[distinct], items[distinct]
