"""What customers rated or bought, as the engine reads it."""

from dataclasses import dataclass

from app.engine.types import Floats, Ints, Kind


@dataclass(frozen=True)
class History:
    """One entry per rating or purchase line, sorted by user, item and day.

    Users and items are numbered from 0 in the order of their ids, so the order of a file's rows leaves no trace.
    A user or an item may have no entry. A pair has one rating at most. Returns are already netted off purchases.
    """

    kind: Kind
    n_users: int
    n_items: int
    users: Ints  # int32
    items: Ints  # int32
    values: Floats  # float32: the rating, or the quantity, which is above zero
    days: Floats | None = None  # float64 days since 1970, NaN for a line with no time; None for ratings or no times
