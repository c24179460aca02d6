"""Train the response model: hold out part of the history, and learn to predict its hits from the rest."""

from dataclasses import replace

import numpy as np

from app.engine.history import History, find_sorted, run_starts
from app.engine.holdout import FURTHER, Holdout, calendar_of, held_out, last_days, liked_from
from app.engine.methods.best_response.embeddings import Embeddings
from app.engine.methods.best_response.features import UserTable, pair_features, seen_indices
from app.engine.methods.best_response.histories import UserHistories
from app.engine.methods.best_response.model import Features, ResponseModel
from app.engine.methods.best_response.network import Network, train
from app.engine.methods.best_response.outlook import Outlook
from app.engine.methods.best_response.purchases import PurchaseFeatures
from app.engine.methods.best_response.ratings import RatingFeatures
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress

HIDDEN_SHARE = 0.1  # small, so that the training histories resemble the full ones
FEWEST_HITS, MOST_HITS = 100, 30_000
MOST_USERS = 50_000
MISSES_PER_HIT = 8
LEADING_ITEMS, TAIL_SHARE = 200, 0.1  # flyers come from the popular items, so pairs of the rest are downsampled


def fit_response_model(history: History, seed: int, progress: Progress) -> tuple[ResponseModel, str | None]:
    """Return the model and the period that its chances cover. The period is None if there was too little to learn."""
    rng = np.random.default_rng(seed)
    calendar, today, earlier_day, scale = calendar_of(history), None, None, 1.0
    sampled: Ints
    if calendar:
        today, earlier_day = calendar.today, calendar.cut
        holdout, sampled = last_days(history, calendar), np.arange(history.n_users)
        period = "the days on which the flyer is valid" if history.ahead else f"the next {calendar.horizon} days"
        scale = (history.ahead[1] - history.ahead[0]) / calendar.horizon if history.ahead else 1.0
    else:
        sampled = _some(rng, np.arange(history.n_users), MOST_HITS * 2 / (HIDDEN_SHARE * len(history.users)))
        holdout = held_out(history, np.isin(history.users, sampled) & (rng.random(len(history.users)) < HIDDEN_SHARE))
        period = f"each customer's next {history.kind}, a quarter as many as so far"
        scale = FURTHER * (1 - HIDDEN_SHARE) / HIDDEN_SHARE

    def fit_features(part: History, day: float | None, earlier: Embeddings | None) -> tuple[Features, UserHistories]:
        histories = UserHistories.of_history(part, day)
        if part.kind == "ratings":
            return RatingFeatures.fit(part, liked_from(history), seed, earlier), histories
        return PurchaseFeatures.fit(histories, part.n_items, day, seed, earlier), histories

    progress(0, "learning what leads to a hit")
    earlier = network = None
    sampled = sampled[holdout.known.users_with_entries()[sampled]]
    if (hits := np.isin(holdout.users, sampled).sum()) >= FEWEST_HITS:
        earlier, histories = fit_features(holdout.known, earlier_day, None)
        sampled = _some(rng, sampled, min(MOST_HITS / hits, max(MOST_USERS / len(sampled), 10 * FEWEST_HITS / hits)))
        network = _learn(earlier, earlier.user_table(histories, sampled), sampled, holdout, rng)
        network = replace(network, bias=network.bias + float(np.log(scale)))
    del holdout
    progress(0.6, "learning tastes")
    features, histories = fit_features(history, today, earlier.embeddings if earlier else None)
    default = _default(features, features.user_table(histories, np.arange(1)))
    model = ResponseModel(
        features, network or default, histories, history.kind == "purchases", Outlook.plain(history.n_items)
    )
    return model, period if network else None


def _some(rng: np.random.Generator, values: Ints, share: float | Floats) -> Ints:
    return values[rng.random(len(values)) < share]


def _default(features: Features, user_table: UserTable) -> Network:
    item_table = features.item_table
    names = [*user_table.scalars, *item_table.scalars, *item_table.vectors, *user_table.seen]  # as in `pair_features`
    return Network.linear(features.DEFAULT_BIAS, [features.DEFAULT_WEIGHTS.get(name, 0) for name in names])


def _learn(
    features: Features, user_table: UserTable, sampled: Ints, holdout: Holdout, rng: np.random.Generator
) -> Network:
    """Train on the hits and on sampled misses. Active users and popular items are sampled more often."""
    n_items, of_sampled = len(features.popularity), np.isin(holdout.users, sampled)
    hits = np.searchsorted(sampled, holdout.users[of_sampled]) * n_items + holdout.items[of_sampled]
    draws = MISSES_PER_HIT * len(hits)
    by_row = _shares(np.bincount(user_table.users, minlength=len(sampled)) ** 0.7)
    by_item = _shares((features.popularity + 0.01 * features.popularity.mean()) ** 0.8)
    unseen = rng.choice(len(sampled), draws, p=by_row) * n_items + rng.choice(n_items, draws, p=by_item)
    unseen = unseen[seen_indices(user_table, *np.divmod(unseen, n_items)) < 0]
    # Seen pairs are sampled at their own rate, which is zero on ratings, where they cannot be hits.
    seen_rate = min(1, draws / 2 / len(user_table.items)) if user_table.seen else 0
    seen = _some(rng, user_table.users.astype(np.int64) * n_items + user_table.items, seen_rate)

    pairs = np.sort(np.concatenate([hits, unseen, seen]))
    pairs = pairs[run_starts(pairs)]
    prominence = features.popularity / np.sort(features.popularity[features.popularity > 0])[-LEADING_ITEMS:][0]
    pairs = _some(rng, pairs, TAIL_SHARE + prominence[pairs % n_items] ** 2)
    rows, items = np.divmod(pairs, n_items)
    unseen_rate = -np.expm1(-draws * by_row[rows] * by_item[items])  # the chance of being drawn at least once
    keep_rate = np.where(seen_indices(user_table, rows, items) < 0, unseen_rate, seen_rate)
    hit, item_table = find_sorted(hits, pairs) >= 0, features.item_table
    inputs = map_blocks(lambda at: pair_features(user_table, item_table, rows[at], items[at]), len(pairs), 1 << 16)
    return train(_default(features, user_table), np.concatenate(inputs), hit, keep_rate, rng)


def _shares(amounts: Floats) -> Floats:
    return amounts / amounts.sum(dtype=np.float64)
