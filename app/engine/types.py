"""Names for the values that pass between the engine's parts."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]  # numbers only, so that they load without pickle

Days = tuple[int, int]  # since 1970: the first, and the one after the last
Kind = Literal["ratings", "purchases"]

# Called with the share done and the stage's name. It raises to stop the work.
Progress = Callable[[float, str], None]


def silent(share: float, stage: str) -> None:
    """Ignore progress."""


def within(progress: Progress, start: float, end: float) -> Progress:
    """Map a step's progress from 0 to 1 onto `start` to `end` of the whole."""
    return lambda share, stage: progress(start + share * (end - start), stage)
