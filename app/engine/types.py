"""Names for the values that pass between the engine's parts."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]  # numbers only, so that they load without pickle

Kind = Literal["ratings", "purchases"]

# Called with the share done and the stage's name. It raises to stop the work.
Progress = Callable[[float, str], None]


def silent(share: float, stage: str) -> None:
    """The progress callback of a caller that does not watch."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """Report a step's own 0 to 1 as `start` to `end` of the whole."""
    return lambda share, stage: progress(start + share * (end - start), stage)
