"""The default cap on near-identical items, and the words by which items are alike."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
lazy from scipy import sparse

from app.engine.plan import Quota
from app.engine.types import Ints

WORD = re.compile(r"[^\W\d_]{3,}")  # numbers and short words are sizes, years, articles and prepositions
LINKING_WORDS = frozenset({"the", "and", "for", "with", "from", "les", "der", "die", "das", "und", "mit", "con"})
WORDS_READ = 12
MOST_VARIANTS = 100  # a product with more is a whole range
COMMON_SHARE, COMMON_COUNT = 0.1, 30  # a word in more titles than both is the shop's brand or trade, not a product


def title_families(titles: list[str | None], flyer_size: int = 12) -> list[Quota]:
    """Return optional quotas of two kinds, for `titles` in item order.

    Variants, whose titles differ by one word (a clock in five colours), are capped at a sixth of a flyer.
    Titles that share a word (bags of every sort) are capped at two thirds.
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
        cap(items, max(3, 2 * flyer_size // 3), f"with the word “{word}”")
    return list(families.values())


def variant_caps(products: dict[str, Ints]) -> list[Quota]:
    """One size or colour of a product is enough."""
    several = {name: items for name, items in products.items() if 1 < len(items) <= MOST_VARIANTS}
    return [Quota(f"one variant of “{name}”", items, most=1, optional=True) for name, items in several.items()]


def category_caps(categories: dict[str, Ints], flyer_size: int) -> list[Quota]:
    """For items with no title. Where there are many categories, each is as narrow as a family of variants."""
    most = max(2, flyer_size // 6) if len(categories) >= 2 * flyer_size else max(3, 2 * flyer_size // 3)
    capped = {
        name: items for name, items in categories.items() if most < min(len(items), flyer_size) and len(categories) > 1
    }
    return [Quota(f"at most {most} of “{name}”", items, most=most, optional=True) for name, items in capped.items()]


def word_matrix(titles: list[str | None], categories: Iterable[Ints]) -> sparse.csr_array:
    """(items, words): a one for each word of an item's title, and for each of its categories."""
    having: dict[str, list[int]] = defaultdict(list)
    for item, title in enumerate(titles):
        for word in _words(title or ""):
            having[word].append(item)
    columns: list[list[int] | Ints] = [*having.values(), *categories]
    starts, items = np.cumsum([0, *map(len, columns)]), np.concatenate([np.zeros(0, int), *columns])
    return sparse.csc_array((np.ones(len(items), np.float32), items, starts), (len(titles), len(columns))).tocsr()


def _words(title: str) -> tuple[str, ...]:
    """Return the title's words, sorted and distinct, so that their order does not matter."""
    return tuple(sorted(set(WORD.findall(title.casefold())[:WORDS_READ]) - LINKING_WORDS))


def _stems(words: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the words, and each subset that omits one. A stem needs at least two words."""
    stems = [words, *(words[:at] + words[at + 1 :] for at in range(len(words)))]
    return [stem for stem in stems if len(stem) >= 2]
