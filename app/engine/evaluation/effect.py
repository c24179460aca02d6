"""Compare the randomised arms of a mailing. scipy is slow to import, so it is loaded on first use."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np
lazy from scipy.special import stdtrit

from app.engine.types import Floats, Ints, Mask

CONFIDENCE, POWER = 0.95, 0.8
FEWEST_RESPONSES = 10  # in each arm; with fewer, the normal approximation does not hold
_z = NormalDist().inv_cdf


@dataclass(frozen=True)
class Difference:
    """Between two arms' means. Its variance is Σ error², which is s₁²/n₁ + s₂²/n₂."""

    mean: float
    units: Ints  # who was compared
    errors: Floats  # per unit
    responses: int  # in the arm that has fewer

    def times(self, factor: float) -> Self:
        return replace(self, mean=self.mean * factor, errors=self.errors * factor)

    @property
    def interval(self) -> tuple[float, float] | None:
        margin = self._errors_wide((1 + CONFIDENCE) / 2)
        return None if margin is None else (self.mean - margin, self.mean + margin)

    @property
    def detectable(self) -> float | None:
        """The smallest true difference whose interval would usually leave out zero."""
        return self._errors_wide((1 + CONFIDENCE) / 2, POWER)

    def _errors_wide(self, *levels: float) -> float | None:
        if self.responses < FEWEST_RESPONSES:
            return None
        return float(stdtrit(self.responses - 1, levels).sum() * np.linalg.norm(self.errors))


def adjusted(outcomes: Floats, expected: Floats) -> Floats:
    """CUPED: outcome − slope × (expected − its mean). What was known before the draw is then no part of the noise.

    slope = cov(z, outcome) / cov(z, expected), where z = ⁴√expected. Least squares would let the few largest customers
    set it, and take their response for their habit. No expected value is negative.
    """
    centred, z = expected - expected.mean(), expected**0.25
    z -= z.mean()
    return outcomes - centred * (z @ outcomes) / (z @ centred) if np.ptp(expected) else outcomes


def compare_arms(units: Ints, outcomes: Floats, expected: Floats | None, treated: Mask, control: Mask) -> Difference:
    values, errors = outcomes if expected is None else adjusted(outcomes, expected), np.zeros(len(units))
    for arm, sign in ((treated, 1), (control, -1)):
        errors[arm] = sign * (values[arm] - values[arm].mean()) / math.sqrt(max(1, int(arm.sum() * (arm.sum() - 1))))
    responses = min(np.count_nonzero(outcomes[arm]) for arm in (treated, control))
    return Difference(float(values[treated].mean() - values[control].mean()), units, errors, int(responses))


def summed(differences: Sequence[Difference]) -> Difference:
    """Each unit's errors add up before they are squared, since a standing control group errs the same way each time."""
    units, rows = np.unique(np.concatenate([each.units for each in differences]), return_inverse=True)
    errors = np.bincount(rows, np.concatenate([each.errors for each in differences])).astype(float)
    return Difference(
        sum(each.mean for each in differences), units, errors, sum(each.responses for each in differences)
    )


def detectable(deviation: float, treated: int, control: int) -> float:
    """`Difference.detectable`, before the mailing: from the standard deviation of the adjusted outcomes."""
    return (_z((1 + CONFIDENCE) / 2) + _z(POWER)) * deviation * math.sqrt(1 / treated + 1 / control)


def control_needed(deviation: float, units: int, effect: float) -> tuple[int, int]:
    """The fewest mailings, and then the smallest control group among `units`, that detect this effect."""
    least = (detectable(deviation, 2, 2) / effect) ** 2  # 1 / (1/treated + 1/control) must reach this
    mailings = max(1, math.ceil(4 * least / units))
    control = (units - math.sqrt(max(0, units * (units - 4 * least / mailings)))) / 2
    return mailings, min(max(FEWEST_RESPONSES, math.ceil(control)), units // 2)


def mean_interval(outcomes: Floats) -> tuple[float, float] | None:
    if np.count_nonzero(outcomes) < FEWEST_RESPONSES:
        return None
    mean, margin = float(outcomes.mean()), normal_margin(outcomes)
    return mean - margin, mean + margin


def normal_margin(values: Floats, confidence: float = CONFIDENCE) -> float:
    """Return half the width of the mean's normal interval: z × the standard error, or zero for a single value."""
    return _z((1 + confidence) / 2) * float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0
