"""The last step of every plan: move the few users whom a rule on people does not let stay."""

import numpy as np

from app.engine.grouping.assign import spared
from app.engine.plan import UNKNOWN, Rules
from app.engine.ties import Ties
from app.engine.types import Floats, Ints
from app.errors import BadInput


class Repair:
    """`groups` is per mailed user, and is changed in place. The users who come first in `turns` are moved first."""

    def __init__(self, groups: Ints, turns: Ints, flyers: Ints, scores: Floats, ties: Ties, rules: Rules) -> None:
        self.groups, self._turns, self._flyers, self._ties, self._rules = groups, turns, flyers, ties, rules
        self._allows = ties.allows(flyers)
        self._worth = (ties.carried[:, flyers] * scores[flyers]).sum(axis=2)  # (stores, flyers), to an unknown user

    def run(self) -> None:
        barred = ~self._allows[self._ties.kinds, self.groups]
        self._place(np.flatnonzero((self.groups == UNKNOWN) | barred))
        self._fill_short_groups()
        for _ in self._rules.reach:  # moves for one item can take readers from another
            self._extend_reach()
        for each in self._rules.reach:
            if (reached := int(self._sizes()[(self._flyers == each.item).any(axis=1)].sum())) < each.at_least:
                raise BadInput(f"These rules cannot all hold: {each.name}, but the others leave it only {reached:,}.")

    def _sizes(self) -> Ints:
        return np.bincount(self.groups[self.groups != UNKNOWN], minlength=len(self._flyers))

    def _place(self, users: Ints, closed: int | None = None) -> None:
        """Give them the best flyer for an unknown user that they may get, if possible one that others get too."""
        self.groups[users] = UNKNOWN
        kinds, stores, in_use = self._ties.kinds[users], self._ties.stores[users], self._sizes() > 0
        for kind in np.unique(kinds).tolist():
            allowed = self._allows[kind] & (np.arange(len(self._flyers)) != closed)
            allowed = allowed & in_use if (allowed & in_use).any() or closed is not None else allowed
            if not allowed.any():
                raise BadInput(
                    f"These rules cannot all hold: {self._rules.bar_names[kind] or 'the other rules'}, and a minimum "
                    f"run of {self._rules.min_run:,}. Too few customers may get the same flyer."
                )
            self.groups[users[kinds == kind]] = np.where(allowed, self._worth, -np.inf).argmax(axis=1)[
                stores[kinds == kind]
            ]

    def _fill_short_groups(self) -> None:
        least = self._rules.min_run
        while len(short := np.flatnonzero(((sizes := self._sizes()) > 0) & (sizes < least))):
            group = int(short[sizes[short].argmin()])
            if len(movers := self._movers(group, sizes - least)[: least - sizes[group]]) == least - sizes[group]:
                self.groups[movers] = group
            else:
                self._place(np.flatnonzero(self.groups == group), closed=group)

    def _extend_reach(self) -> None:
        for each in self._rules.reach:
            carries = (self._flyers == each.item).any(axis=1)
            for group in np.flatnonzero(carries & (self._sizes() > 0)).tolist():
                sizes = self._sizes()
                if (short := each.at_least - sizes[carries].sum()) > 0:
                    self.groups[self._movers(group, np.where(carries, 0, sizes - self._rules.min_run))[:short]] = group

    def _movers(self, group: int, spare: Ints) -> Ints:
        willing = self._turns[self._allows[self._ties.kinds[self._turns], group]]
        return spared(willing, self.groups[willing], spare)
