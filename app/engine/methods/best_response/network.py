"""From a pair's features to its chance: a logistic model with one small hidden layer."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from app.engine.types import Floats, Mask

HIDDEN = 24
STEPS, BATCH, FIRST_RATE = 800, 1024, 0.02
PRIOR = 4.0  # weight decay toward the default weights is PRIOR / hits, so it fades as hits grow in number


@dataclass(frozen=True)
class Network:
    """log odds = bias + x · slopes + max(x · weights + thresholds, 0) · outputs"""

    bias: float
    slopes: Floats  # (features,)
    weights: Floats  # (features, hidden)
    thresholds: Floats  # (hidden,)
    outputs: Floats  # (hidden,)

    @classmethod
    def linear(cls, bias: float, slopes: list[float]) -> Network:
        no_units = np.zeros(0, np.float32)
        return cls(bias, np.array(slopes, np.float32), np.zeros((len(slopes), 0), np.float32), no_units, no_units)

    def log_odds(self, features: Floats) -> Floats:
        hidden = np.maximum(features @ self.weights + self.thresholds, 0)
        return self.bias + features @ self.slopes + hidden @ self.outputs


def train(default: Network, features: Floats, hit: Mask, keep_rate: Floats, rng: np.random.Generator) -> Network:
    """Fit a correction to the linear `default`. Relative to hits, each miss was sampled with chance `keep_rate`.

    That sampling divides the odds by `keep_rate`, so −log(keep_rate) is added in training but not in prediction.
    """
    sample = features[:: len(features) // 20_000 + 1].astype(np.float64)
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + 0.01
    standardised = np.divide(features - mean.astype(np.float32), spread.astype(np.float32))
    inputs = np.pad(standardised, ((0, 0), (0, 1)), constant_values=1)
    offsets = default.log_odds(features) - np.log(keep_rate)
    level = _intercept(offsets, hit)
    first, outputs = _adam(inputs, hit.astype(np.float32), (offsets + level).astype(np.float32), rng)
    weights = first[:-1] / spread[:, None]
    thresholds = first[-1] - mean @ weights
    layers = default.slopes + weights[:, 0], weights[:, 1:], thresholds[1:], outputs
    bias = float(default.bias + level + thresholds[0])
    return Network(bias, *(np.ascontiguousarray(layer, np.float32) for layer in layers))


def _intercept(log_odds: Floats, hit: Mask) -> float:
    """Return the log-odds shift at which the chances sum to the number of hits, by Newton's method."""
    shift = 0.0
    for _ in range(8):
        chances = expit(log_odds + shift)
        shift += float(np.clip((hit.sum() - chances.sum()) / ((chances * (1 - chances)).sum() + 1), -2, 2))
    return shift


def _adam(inputs: Floats, hit: Floats, offsets: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Adam (Kingma and Ba 2015) on the log loss. Column 0 of the first layer is the linear part."""
    width = inputs.shape[1]
    parameters = np.zeros((width + 1, HIDDEN + 1), np.float32)
    first, outputs = parameters[:-1], parameters[-1, 1:]
    first[:-1, 1:] = rng.standard_normal((width - 1, HIDDEN)) / np.sqrt(width)
    gradient, momentum, second_moment = (np.zeros_like(parameters) for _ in range(3))
    decay = np.full_like(parameters, PRIOR / (hit.sum() + 1))
    decay[width - 1] = 0  # no decay on the biases
    for step in range(1, STEPS + 1):
        batch = rng.integers(len(inputs), size=BATCH)
        x = inputs.take(batch, axis=0)
        units = x @ first
        linear = units[:, 0].copy()
        np.maximum(units, 0, out=units)
        error = (expit(offsets[batch] + linear + units @ parameters[-1]) - hit[batch]) / BATCH
        active = (units > 0).astype(np.float32)
        active[:, 0] = 1
        gradient[:-1] = (x.T * error) @ active
        gradient[:-1, 1:] *= outputs
        gradient[-1, 1:] = (error @ units)[1:]
        gradient += decay * parameters
        momentum += 0.1 * (gradient - momentum)
        second_moment += 0.01 * (gradient**2 - second_moment)
        rate = FIRST_RATE * (1 - step / STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        parameters -= rate * momentum / (np.sqrt(second_moment) + 1e-8)
    return first, outputs
