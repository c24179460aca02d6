"""Compare the randomised arms of a mailing. scipy.stats is slow to import, so it is loaded on first use."""

from dataclasses import dataclass

import numpy as np

from app.engine.types import Floats

CONFIDENCE, POWER = 0.95, 0.8
FEWEST_RESPONSES = 10  # in each arm; with fewer, the normal approximation does not hold


@dataclass(frozen=True)
class Difference:
    difference: float
    interval: tuple[float, float] | None  # 95%; None when an arm is too small to give one
    detectable: float | None  # the smallest true difference that arms of this size detect with 80% power
    verdict: str


def mean_interval(outcomes: Floats) -> tuple[float, float] | None:
    if np.count_nonzero(outcomes) < FEWEST_RESPONSES:
        return None
    mean, margin = float(outcomes.mean()), normal_margin(outcomes)
    return mean - margin, mean + margin


def compare_arms(treated: Floats, control: Floats) -> Difference:
    """Return the difference of the means, with a normal interval from the standard error √(s₁²/n₁ + s₂²/n₂)."""
    from scipy.stats import norm, sem

    difference = float(treated.mean() - control.mean())
    if min(np.count_nonzero(treated), np.count_nonzero(control)) < FEWEST_RESPONSES:
        return Difference(difference, None, None, "too small to tell")
    margin = float(np.hypot(normal_margin(treated), normal_margin(control)))
    low, high = difference - margin, difference + margin
    verdict = "better" if low > 0 else "worse" if high < 0 else "too small to tell"
    detectable = margin + float(norm.ppf(POWER) * np.hypot(sem(treated), sem(control)))
    return Difference(difference, (low, high), detectable, verdict)


def normal_margin(values: Floats, confidence: float = CONFIDENCE) -> float:
    """Return half the width of the mean's normal interval: z × the standard error, or zero for a single value."""
    from scipy.stats import norm, sem

    return float(norm.interval(confidence)[1] * sem(values)) if len(values) > 1 else 0.0
