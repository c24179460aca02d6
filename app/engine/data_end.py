"""Find the day on which a history ends. Rules, training, back-tests and reports all count from it.

The latest line is unreliable: one mistyped year, or a few orders dated for later delivery, would move it by months.
"""

import numpy as np

from app.engine.types import Floats, Ints

PAUSE_DAYS = 7
STRAY_SHARES = {0: 0.001, 60: 0.01, 366: 0.1}  # the longer the pause in days, the more of all lines may be strays
THIN = 0.1  # a period is thin if it has under this share of the usual number of lines
FEW_LINES, FEW_SHARE, MOST_SHARE = 50, 0.001, 0.1
RECENT_DAYS, TRAILING_DAYS = 28, 3


def data_end(times: Floats) -> float:
    """Return the latest time that is not a stray. Times are in days, and at least one is not NaN."""
    times = times[~np.isnan(times)]
    first = np.floor(times.min())
    lines = np.bincount((times - first).astype(np.int32))
    days = np.flatnonzero(lines)
    return float(times.max(initial=first, where=times < first + last_regular_day(days, lines[days]) + 1))


def last_regular_day(days: Ints, lines: Ints) -> int:
    """Return the last day that is not a stray, given the sorted days that have lines and each one's line count.

    Strays are a few lines that follow a pause in trade, or that trickle in after it has stopped.
    """
    so_far, total = np.cumsum(lines), lines.sum()
    early, late = days[np.searchsorted(so_far, [0.1 * total, 0.9 * total])]
    usual = 0.8 * total / (late - early + 1)  # lines a day
    last = len(days) - 1
    for before in np.flatnonzero(np.diff(days) >= PAUSE_DAYS)[::-1]:
        span, strays = days[last] - days[before], total - so_far[before]
        share = max(share for pause, share in STRAY_SHARES.items() if span > pause)
        few = strays <= min(max(FEW_LINES, share * total), MOST_SHARE * total)
        if not (few and so_far[last] - so_far[before] < THIN * usual * span):
            break
        last = int(before)
    days, so_far = days[: last + 1], so_far[: last + 1]
    bulk = np.searchsorted(so_far, (1 - FEW_SHARE) * so_far[-1])  # the day by which nearly all lines are in
    lately = lines[: bulk + 1][days[: bulk + 1] > days[bulk] - RECENT_DAYS].sum() / RECENT_DAYS
    trails = so_far[-1] - so_far[bulk] < THIN * lately * (days[-1] - days[bulk])
    return int(days[days <= days[bulk] + TRAILING_DAYS][-1] if trails else days[-1])
