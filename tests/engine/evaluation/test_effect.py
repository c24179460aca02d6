import numpy as np
import pytest

from app.engine.evaluation.effect import compare_arms, control_needed, detectable

UNITS = 4000


def draws(control, lift):
    """Heavy-tailed spend, of which some could be foreseen. The flyer raises it by a share."""
    rng = np.random.default_rng(0)
    for _ in range(500):
        expected = rng.lognormal(0, 1.2, UNITS)
        spend = expected * rng.gamma(1, 1, UNITS) * (rng.random(UNITS) < 0.8)
        mailed = np.arange(UNITS) >= control
        arguments = np.arange(UNITS), spend * (1 + lift * mailed)
        yield lift * spend.mean(), *(compare_arms(*arguments, each, mailed, ~mailed) for each in (expected, None))


@pytest.mark.parametrize(("control", "lift"), [(150, 0), (400, 0), (2000, 0), (400, 0.3)])
def test_adjusted_intervals_hold_the_truth_and_are_narrower(control, lift):
    truth, found, plain = zip(*draws(control, lift), strict=True)
    low, high = np.transpose([each.interval for each in found])
    assert 0.93 <= ((low < truth) & (truth < high)).mean() <= 0.975
    assert abs(np.mean([each.mean for each in found]) - np.mean(truth)) < 0.05 * (high - low).mean()
    assert (high - low).mean() < 0.85 * np.mean([np.ptp(each.interval) for each in plain])


@pytest.mark.parametrize(("units", "mailings"), [(20_000, 1), (1000, 4)])
def test_the_control_group_that_is_advised_is_the_smallest_that_will_do(units, mailings):
    assert control_needed(10, units, 1)[0] == mailings
    size = control_needed(10, units, 1)[1]
    assert detectable(10, units - size, size) <= mailings**0.5 < detectable(10, units - size + 1, size - 1)
