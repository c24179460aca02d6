"""Sections: the same places hold the same department on every version."""

from collections.abc import Iterator

import numpy as np

from app.engine.plan import Quota
from app.engine.types import Ints
from app.services.campaigns.near_misses import items_with
from app.services.campaigns.settings import Section
from app.services.datasets.vocabulary import Vocabulary


class Sections:
    """An item that fits several sections belongs to the first, so that it cannot count for two places."""

    def __init__(self, items: Vocabulary, sections: list[Section]) -> None:
        names = [f"{each.attribute} {each.value.strip().lower()!r}" for each in sections]
        self.of_items = np.full(len(items), -1)
        for each, name in reversed(list(zip(sections, names, strict=True))):
            self.of_items[items_with(items, each.attribute, each.value)] = names.index(name)
        self.of_places = np.array([names.index(name) for name in names], int).repeat([each.count for each in sections])
        self._names = [f"{each.attribute} {each.value!r}" for each in sections]

    def quotas(self) -> Iterator[Quota]:
        for section, count in zip(*np.unique(self.of_places, return_counts=True), strict=True):
            yield Quota(
                f"a section of {count} of {self._names[section]}",
                np.flatnonzero(self.of_items == section),
                least=int(count),
            )

    def of_place(self, place: int) -> Iterator[Quota]:
        """What an item needs in order to take this place."""
        for section in self.of_places[place : place + 1]:
            yield Quota(
                f"place {place + 1} is for {self._names[section]}", np.flatnonzero(self.of_items != section), most=0
            )

    def arranged(self, flyer: Ints) -> Ints:
        """Each place gets the first item that fits it. A flyer that is in order stays as it is."""
        rest, first = flyer.tolist(), []
        for section in self.of_places:
            first.append(rest.pop(next(at for at, item in enumerate(rest) if self.of_items[item] == section)))
        return np.array(first + rest, flyer.dtype)
