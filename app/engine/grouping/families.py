"""The default cap on near-identical items, found from their titles alone."""

import re
from collections import defaultdict

import numpy as np

from app.engine.plan import Quota

WORD = re.compile(r"[^\W\d_]{3,}")  # numbers and short words are sizes, years, articles and prepositions
LINKING_WORDS = frozenset({"the", "and", "for", "with", "from", "les", "der", "die", "das", "und", "mit", "con"})
WORDS_READ = 12
COMMON_SHARE, COMMON_COUNT = 0.1, 30  # a word in more titles than both is the shop's brand or trade, not a product


def title_families(titles: list[str | None], flyer_size: int = 12) -> list[Quota]:
    """Return optional quotas of two kinds, for `titles` in item order.

    Variants, whose titles differ by one word (a clock in five colours), are capped at a sixth of a flyer.
    Titles that share a word (bags of every sort) are capped at a third.
    """
    variants: dict[tuple[str, ...], list[int]] = defaultdict(list)
    sharing: dict[str, list[int]] = defaultdict(list)
    for item, title in enumerate(titles):
        words = _words(title or "")
        for word in words:
            sharing[word].append(item)
        for stem in _stems(words):
            variants[stem].append(item)

    titled = sum(map(bool, titles))
    largest = min(titled / 2, max(COMMON_COUNT, COMMON_SHARE * titled))
    families: dict[tuple[int, ...], Quota] = {}

    def cap(items: list[int], most: int, likeness: str) -> None:
        if most < min(len(items), flyer_size) and len(items) <= largest:
            quota = Quota(f"at most {most} titles {likeness}", np.array(items, np.int32), most=most, optional=True)
            families.setdefault(tuple(items), quota)

    for items in variants.values():
        cap(items, max(2, flyer_size // 6), f"like “{titles[items[0]]}”")
    for word, items in sharing.items():
        cap(items, max(3, flyer_size // 3), f"with the word “{word}”")
    return list(families.values())


def _words(title: str) -> tuple[str, ...]:
    """Return the title's words, sorted and distinct, so that their order does not matter."""
    return tuple(sorted(set(WORD.findall(title.casefold())[:WORDS_READ]) - LINKING_WORDS))


def _stems(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the words, and each subset that omits one. A stem needs at least two words."""
    stems = [words, *(words[:at] + words[at + 1 :] for at in range(len(words)))]
    return [stem for stem in stems if len(stem) >= 2]
