"""Learn from the dataset itself how its signals turn into hits: hide some of it, and predict that from the rest."""

from dataclasses import replace

import numpy as np

from app.engine.history import History, find_sorted, run_starts
from app.engine.holdout import FURTHER, Holdout, calendar_of, held_out, last_days, liked_from
from app.engine.methods.best_response.embeddings import Tastes
from app.engine.methods.best_response.features import Customers, Signals, feature_names, own_places, pair_features
from app.engine.methods.best_response.histories import Ledger
from app.engine.methods.best_response.model import Chances
from app.engine.methods.best_response.network import Network, train
from app.engine.methods.best_response.purchases import PurchaseSignals
from app.engine.methods.best_response.ratings import RatingSignals
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress

HIDDEN_SHARE = 0.1  # small, so that the histories learned from are much like the whole ones
FEWEST_HITS, MOST_HITS = 100, 30_000
MOST_CUSTOMERS = 50_000
MISSES_A_HIT = 8
LEADING_ITEMS, TAIL_SHARE = 200, 0.1  # flyers are decided among the leading items, so the others teach less


def learn_chances(history: History, seed: int, progress: Progress) -> tuple[Chances, str | None]:
    """The chances, and what they are chances of. That is None if there was too little to learn from."""
    rng = np.random.default_rng(seed)
    calendar, today, earlier_day, scale = calendar_of(history), None, None, 1.0
    tried: Ints
    if calendar:
        today, earlier_day = calendar.today, calendar.cut
        holdout, tried = last_days(history, calendar), np.arange(history.n_users)
        period = f"the next {calendar.horizon} days"
    else:
        tried = _some(rng, np.arange(history.n_users), MOST_HITS * 2 / (HIDDEN_SHARE * len(history.users)))
        holdout = held_out(history, np.isin(history.users, tried) & (rng.random(len(history.users)) < HIDDEN_SHARE))
        period = f"each customer's next {history.kind}, a quarter as many as so far"
        scale = FURTHER * (1 - HIDDEN_SHARE) / HIDDEN_SHARE

    def read(part: History, day: float | None, earlier: Tastes | None) -> tuple[Signals, Ledger]:
        ledger = Ledger.of_history(part, day)
        if part.kind == "ratings":
            return RatingSignals.fit(part, liked_from(history), seed, earlier), ledger
        return PurchaseSignals.fit(ledger, part.n_items, day, seed, earlier), ledger

    progress(0, "learning what leads to a hit")
    earlier = network = None
    tried = tried[holdout.known.users_with_entries()[tried]]
    if (hits := np.isin(holdout.users, tried).sum()) >= FEWEST_HITS:
        earlier, ledger = read(holdout.known, earlier_day, None)
        tried = _some(rng, tried, min(MOST_HITS / hits, max(MOST_CUSTOMERS / len(tried), 10 * FEWEST_HITS / hits)))
        network = _learn(earlier, earlier.customers(ledger, tried), tried, holdout, rng)
        network = replace(network, bias=network.bias + float(np.log(scale)))
    del holdout
    progress(0.6, "learning tastes")
    signals, ledger = read(history, today, earlier.tastes if earlier else None)
    default = _default(signals, signals.customers(ledger, np.arange(1)))
    return Chances(signals, network or default, ledger, history.kind == "purchases"), period if network else None


def _some(rng: np.random.Generator, values: Ints, share: float | Floats) -> Ints:
    return values[rng.random(len(values)) < share]


def _default(signals: Signals, customers: Customers) -> Network:
    names = feature_names(customers, signals.items)
    return Network.linear(signals.DEFAULT_BIAS, [signals.DEFAULT_WEIGHTS.get(name, 0) for name in names])


def _learn(signals: Signals, customers: Customers, tried: Ints, holdout: Holdout, rng: np.random.Generator) -> Network:
    """Train on every hit and a sample of misses, drawn more often where a hit is likelier."""
    n_items, theirs = len(signals.popularity), np.isin(holdout.users, tried)
    hits = np.searchsorted(tried, holdout.users[theirs]) * n_items + holdout.items[theirs]
    draws = MISSES_A_HIT * len(hits)
    by_row = _shares(np.bincount(customers.owners, minlength=len(tried)) ** 0.7)
    by_item = _shares((signals.popularity + 0.01 * signals.popularity.mean()) ** 0.8)
    new = rng.choice(len(tried), draws, p=by_row) * n_items + rng.choice(n_items, draws, p=by_item)
    new = new[own_places(customers, *np.divmod(new, n_items)) < 0]
    # A pair that the customer has is tried at a rate of its own, or never where it cannot be a hit.
    own_rate = min(1, draws / 2 / len(customers.items)) if customers.own else 0
    own = _some(rng, customers.owners.astype(np.int64) * n_items + customers.items, own_rate)

    pairs = np.sort(np.concatenate([hits, new, own]))
    pairs = pairs[run_starts(pairs)]
    prominence = signals.popularity / np.sort(signals.popularity[signals.popularity > 0])[-LEADING_ITEMS:][0]
    pairs = _some(rng, pairs, TAIL_SHARE + prominence[pairs % n_items] ** 2)
    rows, items = np.divmod(pairs, n_items)
    kept = np.where(own_places(customers, rows, items) < 0, -np.expm1(-draws * by_row[rows] * by_item[items]), own_rate)
    hit, side = find_sorted(hits, pairs) >= 0, signals.items
    features = map_blocks(lambda at: pair_features(customers, side, rows[at], items[at]), len(pairs), 1 << 16)
    return train(_default(signals, customers), np.concatenate(features), hit, kept, rng)


def _shares(amounts: Floats) -> Floats:
    return amounts / amounts.sum(dtype=np.float64)
