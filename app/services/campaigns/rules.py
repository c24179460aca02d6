"""Translate a campaign's rules, which name ids and attributes, into the engine's, which use indices."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from app.engine.grouping.families import title_families
from app.engine.plan import Quota, Rules
from app.engine.types import Floats
from app.errors import BadInput
from app.formats.read.products import HIDDEN
from app.formats.read.values import YES
from app.services.campaigns.near_misses import check_ids, check_selection, nearest_values
from app.services.campaigns.selection import numbers_in, require_attribute, selected, some, tests_of
from app.services.campaigns.settings import CampaignSettings, ShopRules
from app.services.datasets.snapshot import Snapshot
from app.services.datasets.vocabulary import Vocabulary

SOLD_OUT = "no item that has sold out"


def translate(
    snapshot: Snapshot, settings: CampaignSettings, last_flyers: dict[int, list[str]], sold_out: Sequence[str] = ()
) -> tuple[Rules, list[str]]:
    """The rules, and notes on them. `last_flyers` are the items, by group, that customers got last time."""
    rules = settings.rules
    notes = list(_check(snapshot, rules))
    quotas = [quota for source in QUOTA_SOURCES for quota in source(snapshot, settings)]
    if rules.most_repeated is not None:
        quotas += _repeats(snapshot.items, rules.most_repeated, last_flyers)
    if len(gone := snapshot.items.find(sold_out)):
        quotas = [each for each in quotas if not (each.least and np.isin(each.items, gone).all())]  # drop their pins
        quotas.append(Quota(SOLD_OUT, gone, most=0))
        notes.append(f"Left off as sold out, until they are released: {some(snapshot.items.ids[gone])}.")
    mailed = selected(snapshot.users, rules.customers, "customers")
    if len(mailed) and not mailed.any():
        raise BadInput("No customer meets rules.customers, so there is nobody to mail.")
    refusals = mailed & snapshot.refusals(rules.not_about_post)
    if refusals.any():
        why = "A column of consent that does not cover post can be named in rules.not_about_post."
        if not (mailed := mailed & ~refusals).any():
            raise BadInput(f"Every customer who meets the rules has refused marketing. {why}")
        notes.append(f"Not mailed, since they have refused marketing: {refusals.sum():,}. {why}")
    weights = _weights(snapshot.items, rules.hit_weight) if rules.hit_weight else None
    return Rules(tuple(quotas), mailed, weights, rules.count_repeats, rules.min_run), notes


def _check(snapshot: Snapshot, rules: ShopRules) -> Iterator[str]:
    left_out = {each.item for each in snapshot.non_merchandise}
    yield from check_selection(snapshot.items, rules.items, "items", left_out)
    yield from check_selection(snapshot.users, rules.customers, "customers")
    for name in rules.not_about_post:
        require_attribute(snapshot.users, name, "customers")
    yield from check_ids(snapshot.items, rules.pinned, "rules.pinned", "items")
    everything = Vocabulary(pl.DataFrame({"id": [*snapshot.items.ids, *left_out]}), {})
    yield from check_ids(everything, rules.merchandise, "rules.merchandise", "items")


def _allowed(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    for name, passes in tests_of(snapshot.items, settings.rules.items, "items"):
        yield Quota(name, np.flatnonzero(~passes), most=0)
    yield from hidden_items(snapshot.items)


def hidden_items(items: Vocabulary) -> Iterator[Quota]:
    if HIDDEN in items.attributes:
        hidden = items.attributes[HIDDEN].str.to_lowercase().is_in(YES).fill_null(False)
        yield Quota("no drafts, and no hidden or archived items", hidden.arg_true().to_numpy().astype(np.int32), most=0)


def _pinned(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    for item in dict.fromkeys(settings.rules.pinned):
        index = snapshot.items.find([item])
        if not len(index):
            raise BadInput(f"The pinned item {item!r} is not in the dataset.")
        yield Quota(f"item {item!r} is pinned", index, least=1)


def _limits(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    for limit in settings.rules.limits:
        require_attribute(snapshot.items, limit.attribute, "items")
        groups = snapshot.items.by_value(limit.attribute)
        if limit.value is not None:
            matching = [items for value, items in groups.items() if value.lower() == limit.value.strip().lower()]
            if not matching:
                nearest = nearest_values([limit.value], pl.Series(list(groups), dtype=pl.String)).get(limit.value)
                hint = f"Nearest: {some(nearest)}" if nearest else f"Some values: {some(groups)}"
                raise BadInput(f"No item has the {limit.attribute} {limit.value!r}. {hint}.")
            groups = {limit.value: matching[0]}
        for value, items in groups.items():
            if limit.least:
                yield Quota(f"at least {limit.least} of {limit.attribute} {value!r}", items, least=limit.least)
            if limit.most is not None:
                yield Quota(f"at most {limit.most} of {limit.attribute} {value!r}", items, most=limit.most)


def _similar_titles(snapshot: Snapshot, settings: CampaignSettings) -> list[Quota]:
    titles = snapshot.items.attributes.get("title")
    if titles is None or not settings.rules.cap_similar_titles:
        return []
    return title_families(titles.to_list(), settings.flyer_size)


def _dormant(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    if (rules := settings.rules).dormant_days is None:
        return
    dormant = snapshot.days_unsold > rules.dormant_days
    dormant[snapshot.items.find(rules.named_items)] = False
    if dormant.any():
        yield Quota(f"no items unsold for {rules.dormant_days} days", np.flatnonzero(dormant), most=0, optional=True)


QUOTA_SOURCES: tuple[Callable[[Snapshot, CampaignSettings], Iterable[Quota]], ...] = (
    _allowed,
    _pinned,
    _limits,
    _similar_titles,
    _dormant,
)


def _repeats(items: Vocabulary, most: int, last_flyers: dict[int, list[str]]) -> Iterator[Quota]:
    """Every new flyer is compared with every old one, so that the cap holds whichever group a customer moves to."""
    for group, ids in last_flyers.items():
        yield Quota(f"at most {most} items repeated from the last flyer {group}", items.find(ids), most=most)


def _weights(items: Vocabulary, attribute: str) -> Floats:
    """An item with no value, or a negative one, is worth nothing."""
    return numbers_in(items, attribute, "items").fill_null(0).clip(lower_bound=0).to_numpy()
