"""Compare randomly drawn arms of a mailing."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from app.engine.types import Floats

Z_95, Z_POWER_80 = NormalDist().inv_cdf(0.975), NormalDist().inv_cdf(0.8)
FEWEST_RESPONSES = 10  # in each arm; with fewer, the normal approximation does not hold


@dataclass(frozen=True)
class Difference:
    difference: float
    interval: tuple[float, float] | None  # 95%; None when an arm is too small to give one
    detectable: float | None  # the smallest true difference that arms of this size show four times in five
    verdict: str


def mean_interval(outcomes: Floats) -> tuple[float, float] | None:
    if np.count_nonzero(outcomes) < FEWEST_RESPONSES:
        return None
    margin = Z_95 * _variance_of_mean(outcomes) ** 0.5
    return float(outcomes.mean() - margin), float(outcomes.mean() + margin)


def compare_arms(treated: Floats, control: Floats) -> Difference:
    """The difference of the means, with standard error √(s₁²/n₁ + s₂²/n₂)."""
    difference = float(treated.mean() - control.mean())
    if min(np.count_nonzero(treated), np.count_nonzero(control)) < FEWEST_RESPONSES:
        return Difference(difference, None, None, "too small to tell")
    error = (_variance_of_mean(treated) + _variance_of_mean(control)) ** 0.5
    low, high = difference - Z_95 * error, difference + Z_95 * error
    verdict = "better" if low > 0 else "worse" if high < 0 else "too small to tell"
    return Difference(difference, (low, high), (Z_95 + Z_POWER_80) * error, verdict)


def _variance_of_mean(outcomes: Floats) -> float:
    return float(outcomes.var(ddof=1) / len(outcomes))
