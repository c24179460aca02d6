"""Turn a campaign's rules, which speak of ids and attributes, into the engine's, which speak of positions."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date

import numpy as np
import polars as pl

from app.engine.group.families import title_families
from app.engine.plan import UNKNOWN, Quota, Rules
from app.engine.types import Floats, Ints, Mask
from app.errors import BadInput
from app.formats.read.values import parse_numbers
from app.services.campaign_settings import CampaignSettings, Condition, Selection
from app.services.roster import Roster
from app.services.snapshot import Snapshot


def translate(snapshot: Snapshot, settings: CampaignSettings, last_flyers: dict[int, list[str]]) -> Rules:
    """`last_flyers` are the items, by group, that customers got last time."""
    rules = settings.rules
    quotas = [quota for source in QUOTA_SOURCES for quota in source(snapshot, settings)]
    if rules.most_repeated is not None:
        quotas += _repeats(snapshot.items, rules.most_repeated, last_flyers)
    mailed = np.ones(len(snapshot.users), bool)
    for _, passes in _tests(snapshot.users, rules.customers, "customers"):
        mailed &= passes
    if len(mailed) and not mailed.any():
        raise BadInput("No customer meets rules.customers, so there is nobody to mail.")
    weights = _weights(snapshot.items, rules.hit_weight) if rules.hit_weight else None
    return Rules(tuple(quotas), mailed, weights, rules.count_repeats, rules.min_run)


def _allowed(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    for name, passes in _tests(snapshot.items, settings.rules.items, "items"):
        yield Quota(name, np.flatnonzero(~passes), most=0)


def _pinned(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    for item in dict.fromkeys(settings.rules.pinned):
        position = _known(snapshot.items, [item])
        if not len(position):
            raise BadInput(f"The pinned item {item!r} is not in the dataset.")
        yield Quota(f"item {item!r} is pinned", position, least=1)


def _limits(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    for limit in settings.rules.limits:
        _require(snapshot.items, limit.attribute, "items")
        groups = snapshot.items.by_value(limit.attribute)
        if limit.value is not None:
            matching = [items for value, items in groups.items() if value.lower() == limit.value.strip().lower()]
            if not matching:
                raise BadInput(
                    f"No item has the {limit.attribute} {limit.value!r}. Some values: {_some(list(groups))}."
                )
            groups = {limit.value: matching[0]}
        for value, items in groups.items():
            if limit.least:
                yield Quota(f"at least {limit.least} of {limit.attribute} {value!r}", items, least=limit.least)
            if limit.most is not None:
                yield Quota(f"at most {limit.most} of {limit.attribute} {value!r}", items, most=limit.most)


def _similar_titles(snapshot: Snapshot, settings: CampaignSettings) -> list[Quota]:
    titles = snapshot.items.attributes.get("title")
    return (
        title_families(titles.to_list(), settings.flyer_size)
        if settings.rules.cap_similar_titles and titles is not None
        else []
    )


def _dormant(snapshot: Snapshot, settings: CampaignSettings) -> Iterator[Quota]:
    history, rules = snapshot.history, settings.rules
    if rules.dormant_days is None or history.days is None or not len(history.days):
        return
    last_sold = np.full(history.n_items, -np.inf)
    np.maximum.at(last_sold, history.items, np.nan_to_num(history.days, nan=np.inf))  # an untimed sale may be recent
    dormant = np.isfinite(last_sold) & (last_sold < history.last_day() - rules.dormant_days)
    dormant[_known(snapshot.items, list(rules.named_items))] = False
    if dormant.any():
        yield Quota(f"no items unsold for {rules.dormant_days} days", np.flatnonzero(dormant), most=0, optional=True)


QUOTA_SOURCES: tuple[Callable[[Snapshot, CampaignSettings], Iterable[Quota]], ...] = (
    _allowed,
    _pinned,
    _limits,
    _similar_titles,
    _dormant,
)


def _repeats(items: Roster, most: int, last_flyers: dict[int, list[str]]) -> Iterator[Quota]:
    """Every new flyer is held against every old one, so the cap holds for a customer wherever they move."""
    for group, ids in last_flyers.items():
        yield Quota(f"at most {most} items repeated from the last flyer {group}", _known(items, ids), most=most)


def _weights(items: Roster, attribute: str) -> Floats:
    """An item with no value, or a negative one, is worth nothing."""
    return _numbers(items, attribute, "items").fill_null(0).clip(lower_bound=0).to_numpy()


def _tests(roster: Roster, selection: Selection, noun: str) -> Iterator[tuple[str, Mask]]:
    """Each part of a selection by name, with who passes it."""
    if selection.only is not None:
        yield f"only the listed {noun}", roster.ids.is_in(selection.only).to_numpy()
    if selection.exclude:
        yield f"none of the excluded {noun}", ~roster.ids.is_in(selection.exclude).to_numpy()
    for condition in selection.where:
        yield f"only {noun} that meet the condition on {condition.attribute!r}", _meets(roster, condition, noun)


def _meets(roster: Roster, condition: Condition, noun: str) -> Mask:
    _require(roster, condition.attribute, noun)
    passes = np.ones(len(roster), bool)
    for listed, wanted in ((condition.one_of, True), (condition.none_of, False)):
        if listed is not None:
            folded = [value.strip().lower() for value in listed]
            having = roster.values_of(condition.attribute).filter(pl.col("value").str.to_lowercase().is_in(folded))
            passes &= np.isin(np.arange(len(roster)), having["position"]) == wanted
    for bound, compare in ((condition.at_least, pl.Series.ge), (condition.at_most, pl.Series.le)):
        if bound is not None:
            read = _dates if isinstance(bound, date) else _numbers
            passes &= compare(read(roster, condition.attribute, noun), bound).fill_null(False).to_numpy()
    return passes


def _numbers(roster: Roster, attribute: str, noun: str) -> pl.Series:
    text = _require(roster, attribute, noun)
    return _all_read(text, parse_numbers(text), f"The attribute {attribute!r} of {noun} must hold numbers")


def _dates(roster: Roster, attribute: str, noun: str) -> pl.Series:
    text = _require(roster, attribute, noun)
    dates = text.str.head(10).str.to_date("%Y-%m-%d", strict=False)
    return _all_read(text, dates, f"The attribute {attribute!r} of {noun} must hold dates such as 2026-03-14")


def _all_read(text: pl.Series, values: pl.Series, demand: str) -> pl.Series:
    unread = text.filter(values.is_null() & ~text.is_in(["", "?"]))
    if len(unread):
        raise BadInput(f"{demand}, but {len(unread):,} of its values do not, such as {unread[0]!r}.")
    return values


def _require(roster: Roster, attribute: str, noun: str) -> pl.Series:
    if attribute not in roster.attributes:
        known = f"They have {_some(list(roster.attributes))}" if roster.attributes else "Upload a table of them"
        raise BadInput(f"A rule uses {attribute!r}, but the {noun} have no such attribute. {known}.")
    return roster.attributes[attribute]


def _known(roster: Roster, ids: list[str]) -> Ints:
    positions = roster.positions(pl.Series(ids, dtype=pl.String))
    return positions[positions != UNKNOWN]


def _some(names: list[str]) -> str:
    return ", ".join(map(repr, names[:20]))
