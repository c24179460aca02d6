"""Large generated data with long-tailed popularity and planted tastes.

Customer u and item i share a taste when they are equal modulo `tastes`. Item 0 is the most popular.
"""

import numpy as np
import polars as pl

ON_TASTE = 0.6  # of a customer's picks; the rest follow popularity alone
REPEATED = 0.3  # of purchase lines
LINES_AN_ORDER = 5
CUSTOMERS_AT_ONCE = 50_000
FIRST_SECOND, YEAR = 1_735_689_600, 365 * 86_400


def _long_tail(rng, size, count):
    """Ranks below `size`, with chances in proportion to 1 / (rank + 5)."""
    return (5 * (1 + size / 5) ** rng.random(count) - 5).astype(np.int64).clip(0, size - 1)


def _picks(rng, users, items, tastes, each):
    user = np.repeat(users, 1 + rng.poisson(rng.gamma(2, (each - 1) / 2, len(users))))
    own = _long_tail(rng, items // tastes, len(user)) * tastes + user % tastes
    return user, np.where(rng.random(len(user)) < ON_TASTE, own, _long_tail(rng, items, len(user)))


def _ratings(rng, users, items, tastes, each):
    user, item = _picks(rng, users, items, tastes, 2 * each)
    rating = np.rint(2.8 + 1.5 * (user % tastes == item % tastes) + rng.normal(0, 0.8, len(user))).clip(1, 5)
    rows = pl.DataFrame({"user": user, "item": item, "rating": rating.astype(np.int8)})
    rows = rows.unique(["user", "item"], maintain_order=True)
    return rows[np.sort(rng.permutation(rows.height)[: each * len(users)])]


def _purchases(rng, users, items, tastes, each):
    """`order` is True on the first line of each."""
    user, item = _picks(rng, users, items, tastes, each)
    same_customer = np.append(False, user[1:] == user[:-1])
    again = np.flatnonzero((rng.random(len(user)) < REPEATED) & same_customer)
    item[again] = item[again - 1]
    order = ~same_customer | (rng.random(len(user)) < 1 / LINES_AN_ORDER)
    time = FIRST_SECOND + rng.integers(YEAR, size=order.sum())[order.cumsum() - 1]
    item = item[np.lexsort((rng.random(len(user)), user))]  # so that repeats fall in other orders
    lines = {"user": user, "item": item, "quantity": rng.geometric(0.7, len(user)), "timestamp": time, "order": order}
    return pl.DataFrame(lines).cast({pl.Int64: pl.Int32})


def lines_of(kind, users, items, lines, tastes, seed=0):
    """About that many lines. Purchases are as a till exports them: in time order, with order numbers and prices."""
    rng, make = np.random.default_rng(seed), {"ratings": _ratings, "purchases": _purchases}[kind]
    some = (np.arange(first, min(first + CUSTOMERS_AT_ONCE, users)) for first in range(0, users, CUSTOMERS_AT_ONCE))
    rows = pl.concat(make(rng, each, items, tastes, lines // users) for each in some)
    if kind == "ratings":
        return rows
    number, pence = pl.col("order").cum_sum() + 100_000, 49 + pl.col("item") * 37 % 40 * 25
    return rows.sort("timestamp", maintain_order=True).with_columns(order=number, price=pence / 100)


def write(path, *size):
    lines_of(*size).write_csv(path, float_precision=2)
    return path


def recovered(mailing_list, flyers, tastes):
    """The share of the items offered to customers that are of their own taste. Chance gives 1 / tastes."""
    readers = mailing_list.group_by("group", taste=pl.col("user").cast(pl.Int64) % tastes).len()
    offered = flyers.select("group", of=pl.col("item").cast(pl.Int64) % tastes).join(readers, on="group")
    return offered.filter(pl.col("of") == pl.col("taste"))["len"].sum() / offered["len"].sum()
