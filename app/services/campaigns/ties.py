"""Translate the rules that tie customers to items: `never` and `stocked`."""

import numpy as np
import polars as pl

from app.engine.ties import Ties
from app.engine.types import Ints, Mask
from app.errors import BadInput
from app.services.campaigns.audience import Audience
from app.services.campaigns.selection import require_attribute, selected, some
from app.services.campaigns.settings import Condition, Selection, ShopRules, Stocked
from app.services.datasets.attributes import SEVERAL
from app.services.datasets.vocabulary import Vocabulary


def meeting(vocabulary: Vocabulary, conditions: list[Condition], noun: str) -> Mask:
    return selected(vocabulary, Selection(where=conditions), noun)


def unknown_customer(rules: ShopRules) -> Vocabulary:
    """One of whom nothing is known. A condition such as `none_of` can bar them too."""
    names = [each.attribute for never in rules.never for each in never.customers]
    return Vocabulary(pl.DataFrame({"key": [0]}), dict.fromkeys(names, pl.Series([None], dtype=pl.String)))


def ties_of(
    users: Vocabulary, items: Vocabulary, rules: ShopRules, audience: Audience
) -> tuple[Ties | None, tuple[str, ...], list[str]]:
    """The ties, the name of each kind's bar, and notes. A household is barred from what any who live there are."""
    if not (rules.never or rules.stocked):
        return None, ("",), []
    flags, of_unknown = np.zeros(len(users), np.int64), 0
    for bit, never in enumerate(rules.never):
        flags[audience.addressees[meeting(users, never.customers, "customers")]] |= 1 << bit
        of_unknown |= int(meeting(unknown_customer(rules), never.customers, "customers")[0]) << bit
    mailed = audience.pieces("targeted", "single-flyer")
    sets, kinds = np.unique(np.append(np.where(mailed, flags, of_unknown), of_unknown), return_inverse=True)
    applying = (sets[:, None] >> np.arange(len(rules.never))) & 1
    banned = np.array([meeting(items, never.items, "items") for never in rules.never]).reshape(-1, len(items))
    names = tuple(" and ".join(rules.never[bit].name for bit in np.flatnonzero(row)) for row in applying)
    stores, carried, notes = stock_of(users, items, rules.stocked)
    return Ties(kinds[:-1].astype(np.int32), applying @ banned > 0, stores, carried), names, notes


def stock_of(users: Vocabulary, items: Vocabulary, stocked: Stocked | None) -> tuple[Ints, Mask, list[str]]:
    """Each customer's row, and the items that are carried in each. A customer with no known store can buy anything."""
    if stocked is None:
        return np.zeros(len(users), np.int32), np.ones((1, len(items)), bool), []
    nowhere = require_attribute(items, stocked.items, "items").is_null()
    by_store = {store.lower(): indices for store, indices in items.by_value(stocked.items).items()}
    cells = require_attribute(users, stocked.customers, "customers").fill_null("").str.to_lowercase()
    distinct = cells.unique().sort()
    carried = np.zeros((len(distinct), len(items)), bool)
    for row, cell in zip(carried, distinct, strict=True):
        for store in cell.split(SEVERAL):
            row[by_store.get(store.strip(), [])] = True
    stores, unknown = distinct.search_sorted(cells).to_numpy().astype(np.int32), carried.sum(axis=1) == 0
    if unknown.all() and len(users) > 1:
        raise BadInput(
            f"rules.stocked: no customer's {stocked.customers!r} is among the items' {stocked.items!r}, "
            f"which has {some(by_store, 5) or 'no values'}."
        )
    carried[unknown] = True
    notes = []
    if nowhere.any():
        notes.append(f"Items with no {stocked.items!r}, which no store carries: {some(items.ids.filter(nowhere))}.")
    if storeless := unknown[stores].sum():
        notes.append(f"Customers with no known store, who can buy anything: {storeless:,}.")
    return stores, carried, notes
