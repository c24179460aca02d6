"""Translate a campaign's rules, which name ids and attributes, into the engine's, which use indices."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from app.engine.grouping.families import category_caps, title_families, variant_caps, word_matrix
from app.engine.plan import PlanRequest, Quota, Reach, Rules
from app.engine.types import Floats, Ints, Mask
from app.errors import BadInput
from app.formats.read.headings import reads_as
from app.formats.read.products import HIDDEN, PRODUCT
from app.formats.read.values import YES
from app.services.campaigns.audience import Audience
from app.services.campaigns.near_misses import check_ids, check_selection, items_with
from app.services.campaigns.sections import Sections
from app.services.campaigns.selection import numbers_in, require_attribute, some, tests_of
from app.services.campaigns.settings import CampaignSettings, Selection, ShopRules
from app.services.campaigns.ties import ties_of
from app.services.datasets.offers import ON_OFFER
from app.services.datasets.snapshot import Snapshot
from app.services.datasets.vocabulary import Vocabulary

SOLD_OUT = "no item that has sold out"
_CATEGORY = ".*(categor(y|ies)|commodity|department|aisle).*|(product|item|sub)?(type|class|group|family)"


def translate(
    snapshot: Snapshot,
    settings: CampaignSettings,
    audience: Audience,
    last_flyers: dict[int, list[str]],
    sold_out: Sequence[str] = (),
) -> tuple[PlanRequest, list[str]]:
    """What to ask of the engine, and notes. `last_flyers` are the items, by group, that customers got last time."""
    rules, items, targeted = settings.rules, snapshot.items, audience.pieces("targeted")
    ties, bar_names, notes = ties_of(snapshot.users, items, rules, audience)
    quotas = [quota for source in QUOTA_SOURCES for quota in source(snapshot, settings)]
    if rules.most_repeated is not None:
        quotas += _repeats(items, rules.most_repeated, last_flyers)
    reach = [Reach(each.name, _index_of(items, each.item, "rules.reach"), each.at_least) for each in rules.reach]
    pieces = audience.pieces("targeted", "single-flyer").sum()
    if beyond := [each.name for each in reach if each.at_least > pieces]:
        raise BadInput(f"These rules cannot all hold: {beyond[0]}, but there are only {pieces:,} pieces.")
    needs_control_group = [each for each in reach if each.at_least > targeted.sum()]
    quotas += [Quota(each.name, np.array([each.item]), least=1) for each in needs_control_group]
    if len(gone := items.find(sold_out)):
        quotas = [
            each for each in quotas if not (each.least and len(each.items) == 1 and each.items[0] in gone)
        ]  # their pins
        quotas.append(Quota(SOLD_OUT, gone, most=0))
        notes.append(f"Left off as sold out, until they are released: {some(items.names[gone])}.")
    reach = [each for each in reach if each not in needs_control_group and each.item not in gone]
    weights = _weights(items, rules.hit_weight) if rules.hit_weight else None
    translated = Rules(
        tuple(quotas), targeted, weights, rules.count_repeats, rules.min_run, ties, bar_names, reach=tuple(reach)
    )
    groups = settings.groups - bool(settings.holdout.single_flyer)
    words = word_matrix(
        items.titles.to_list(), (each for name in _category_columns(items) for each in items.by_value(name).values())
    )
    launches = _asked_for(items, rules).tolist()
    return PlanRequest(
        groups, settings.flyer_size, settings.strategy, translated, settings.seed, words, launches
    ), notes


def check_rules(snapshot: Snapshot, rules: ShopRules) -> Iterator[str]:
    """Refuse near misses, and yield notes on what else matches nothing."""
    left_out = {each.item for each in snapshot.non_merchandise}
    yield from check_selection(snapshot.items, rules.items, "items", left_out)
    yield from check_selection(snapshot.users, rules.customers, "customers")
    for never in rules.never:
        yield from check_selection(snapshot.users, Selection(where=never.customers), "customers")
        yield from check_selection(snapshot.items, Selection(where=never.items), "items")
    yield from check_ids(snapshot.items, [each.item for each in rules.reach], "rules.reach", "items")
    for name in rules.not_about_post:
        require_attribute(snapshot.users, name, "customers")
    yield from check_ids(snapshot.items, rules.pinned, "rules.pinned", "items")
    everything = Vocabulary(pl.DataFrame({"id": [*snapshot.items.ids, *left_out]}), {})
    yield from check_ids(everything, rules.merchandise, "rules.merchandise", "items")


def _on_offer(items: Vocabulary) -> Mask:
    return (
        (items.attributes[ON_OFFER] == "yes").fill_null(False).to_numpy()
        if ON_OFFER in items.attributes
        else np.zeros(len(items), bool)
    )


def _asked_for(items: Vocabulary, rules: ShopRules) -> Ints:
    return np.union1d(items.find(rules.named_items), np.flatnonzero(_on_offer(items)))


def barring_quotas(items: Vocabulary, rules: ShopRules) -> Iterator[Quota]:
    """Those that keep items off every flyer."""
    for name, passes in tests_of(items, rules.items, "items"):
        yield Quota(name, np.flatnonzero(~passes), most=0)
    if HIDDEN in items.attributes:
        hidden = items.attributes[HIDDEN].str.to_lowercase().is_in(YES).fill_null(False).to_numpy()
        yield Quota(
            "no items that are drafts, hidden, out of stock or no longer listed", np.flatnonzero(hidden), most=0
        )
    if rules.offers_only:
        offered = _on_offer(items)
        yield Quota(
            f"only items with an offer for all the edition's days, of which there are {offered.sum():,}",
            np.flatnonzero(~offered),
            most=0,
        )


def _index_of(items: Vocabulary, item: str, rule: str) -> int:
    if not len(index := items.find([item])):
        raise BadInput(f"The item {item!r} in {rule} is not in the dataset.")
    return int(index[0])


def _pinned(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    for item in dict.fromkeys(settings.rules.pinned):
        yield Quota(f"item {item!r} is pinned", np.array([_index_of(snapshot.items, item, "rules.pinned")]), least=1)


def _limits(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    for limit in settings.rules.limits:
        require_attribute(snapshot.items, limit.attribute, "items")
        if limit.value is None:
            groups = snapshot.items.by_value(limit.attribute)
        else:
            groups = {limit.value: items_with(snapshot.items, limit.attribute, limit.value)}
        for value, items in groups.items():
            if limit.least:
                yield Quota(f"at least {limit.least} of {limit.attribute} {value!r}", items, least=limit.least)
            if limit.most is not None:
                yield Quota(f"at most {limit.most} of {limit.attribute} {value!r}", items, most=limit.most)


def _category_columns(items: Vocabulary) -> list[str]:
    return [name for name in items.attributes if reads_as(name, _CATEGORY)]


def _similar_items(snapshot: Snapshot, settings: CampaignSettings) -> list[Quota]:
    """By product, and by title or else the finest category."""
    items, untitled = snapshot.items, snapshot.items.titles.is_null().to_numpy()
    if not settings.rules.cap_similar_titles:
        return []
    finest: dict[str, Ints] = max(
        (items.by_value(name) for name in _category_columns(items) if untitled.any()), key=len, default={}
    )
    categories = {value: indices[untitled[indices]] for value, indices in finest.items()}
    return [
        *variant_caps(items.by_value(PRODUCT) if PRODUCT in items.attributes else {}),
        *title_families(items.titles.to_list(), settings.flyer_size),
        *category_caps(categories, settings.flyer_size),
    ]


def _dormant(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    if (rules := settings.rules).dormant_days is None:
        return
    dormant = snapshot.days_unsold > rules.dormant_days
    dormant[_asked_for(snapshot.items, rules)] = False
    if dormant.any():
        yield Quota(f"no items unsold for {rules.dormant_days} days", np.flatnonzero(dormant), most=0, optional=True)


QUOTA_SOURCES: tuple[Callable[[Snapshot, CampaignSettings], Iterable[Quota]], ...] = (
    lambda snapshot, settings: barring_quotas(snapshot.items, settings.rules),
    lambda snapshot, settings: Sections(snapshot.items, settings.rules.sections).quotas(),
    _pinned,
    _limits,
    _similar_items,
    _dormant,
)


def _repeats(items: Vocabulary, most: int, last_flyers: dict[int, list[str]]) -> Iterator[Quota]:
    """Every new flyer is compared with every old one, so that the cap holds whichever group a customer moves to."""
    for group, ids in last_flyers.items():
        yield Quota(f"at most {most} items repeated from the last flyer {group}", items.find(ids), most=most)


def _weights(items: Vocabulary, attribute: str) -> Floats:
    """An item with no value, or a negative one, is worth nothing."""
    return numbers_in(items, attribute, "items").fill_null(0).clip(lower_bound=0).to_numpy()
