"""A method's request and its result. Importing this loads nothing heavier than numpy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

from app.engine.history import History
from app.engine.ties import Ties
from app.engine.types import Arrays, Floats, Ints, Mask

if TYPE_CHECKING:  # a dataclass's field would load a lazy import
    from scipy.sparse import csr_array

UNKNOWN = -1  # the index of a user or item that the model has not seen, or the group of a user who is not mailed


@dataclass(frozen=True)
class Quota:
    """Every flyer holds between `least` and `most` of `items`. Quotas may overlap."""

    name: str  # the wording for error messages: "at most 3 of category Drama"
    items: Ints
    least: int = 0
    most: int | None = None
    optional: bool = False  # a default rule, which is dropped with a note if it conflicts with the others


@dataclass(frozen=True)
class Reach:
    name: str
    item: int
    at_least: int  # of the mailed users


@dataclass(frozen=True)
class Rules:
    """A shop's rules. A pinned item is a quota with least = 1; excluded items are a quota with most = 0."""

    quotas: tuple[Quota, ...] = ()
    mailed: Mask | None = None  # (n_users,); users who are not mailed are still used for training
    hit_weights: Floats | None = None  # (n_items,), none negative: what a hit on each item is worth
    count_repeats: bool = True  # whether buying an item again is a hit
    min_run: int = 1
    ties: Ties | None = None
    bar_names: tuple[str, ...] = ("",)  # for each of the ties' kinds of user
    covers: tuple[Quota, ...] = ()  # one flyer keeps each, so that there is a flyer for every kind. Validation sets it
    reach: tuple[Reach, ...] = ()


@dataclass(frozen=True)
class Earlier:
    """A plan to revise: only what the rules require is changed."""

    flyers: Ints  # (groups + 1, flyer_size), the last being the single flyer. UNKNOWN is an item that has gone
    groups: Ints  # (n_users,), UNKNOWN for one who had no flyer


@dataclass(frozen=True)
class PlanRequest:
    groups: int
    flyer_size: int
    strategy: str = "average"
    rules: Rules = field(default_factory=Rules)
    seed: int = 0
    words: csr_array | None = None  # (n_items, words): those in each item's title and category
    launches: Sequence[int] = ()  # items that are on offer or asked for, and so compete even if they have never sold
    earlier: Earlier | None = None

    def ties(self, n_users: int, n_items: int) -> Ties:
        return self.rules.ties or Ties.none(n_users, n_items)


class Model(Protocol):
    """What an edition stores in order to predict for single users."""

    def predict(self, users: Ints, items: Ints) -> Floats:
        """Return a rating (ratings data) or a chance (purchases) for each pair. It is finite for UNKNOWN too."""

    def score_new_user(self, history: History) -> Floats:
        """Return (n_items,) scores for the one user in `history`. Their best flyer has the highest sum."""

    def forget(self, users: Ints) -> Self:
        """Return the model without these users' own histories or factors."""

    def arrays(self) -> Arrays:
        """Return the arrays that `registry.load_model` needs."""


@runtime_checkable
class HistoryModel(Model, Protocol):
    """A model that holds nothing of any user. Until it is given their history, every user is unknown to it."""

    def with_history(self, history: History) -> Model: ...


@dataclass(frozen=True)
class Plan:
    groups: Ints  # (n_users,): each mailed user's group; no group is empty, and group 0 is the largest
    flyers: Ints  # (groups, flyer_size), best first
    group_scores: Floats  # (groups, n_items): the group models, whose values the flyers show as scores
    group_predictions: Floats  # (groups, n_items), on the scale of Model.predict
    fallback: int  # the group whose flyer is best for an unknown user
    single_flyer: Ints  # (flyer_size,): the best flyer for everyone, under the same rules
    single_scores: Floats  # (n_items,): the group model of everyone
    model: Model
    expected_hits: float | None = None  # per mailed user, where scores are chances
    single_flyer_hits: float | None = None
    hits_range: tuple[float, float] | None = None  # as factors on the expected hits
    reach_costs: tuple[float, ...] = ()  # for each of the rules' `reach`, the hits per mailed user that it costs
    calibrated: bool = False
    notes: tuple[str, ...] = ()  # sentences for the analyst
