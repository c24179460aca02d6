"""What counts as one purchase or one rating: how an import's lines merge with those that already count.

Lines have the columns of `LINE`, and `row`, which names the stored row. A line that merging changes has no `row`.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from app.engine.types import Kind
from app.formats.read.options import FOR_GOOD
from app.services.datasets.zones import local

POSTED, POSTED_WITH_KEY = 1, 2  # the values of `post`
LINE = pl.Schema(
    {
        "customer_key": pl.Int32(),
        "item_key": pl.Int32(),
        "value": pl.Float64(),
        "timestamp": pl.Int64(),
        "order": pl.String(),
        "price": pl.Float64(),
        "amount": pl.Float64(),
        "title": pl.String(),
        "extra": pl.String(),
        "post": pl.Int32(),
        "fingerprint": pl.Int64(),
        "cancelled": pl.Int32(),
    }
)
PAIR = ["customer_key", "item_key"]
COLUMNS = [*LINE, "row"]
SECOND, DAY = 1000, 86_400_000
MINUTE = 60 * SECOND

value, time, order, post = (pl.col(name) for name in ("value", "timestamp", "order", "post"))
second = (time // SECOND).alias("second")
is_return = (value < 0).alias("is_return")
LINKS = (order, second, pl.col("fingerprint"))  # two lines of a pair can be one purchase only if they share one


class Merged(NamedTuple):
    lines: pl.DataFrame
    added: int  # the new lines that were not there in any form
    corrected: int  # those that changed an earlier line's quantity, price or amount


def as_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """Give the rows every column of `LINE`, in its type."""
    wrong = (name for name, kind in LINE.items() if name not in rows or rows[name].dtype != kind)
    return rows.with_columns(
        rows[name].cast(LINE[name]) if name in rows else pl.Series(name, dtype=LINE[name]).clear(rows.height)
        for name in wrong
    )


def merge(kind: Kind, stored: pl.DataFrame, new: pl.DataFrame, zone: str | None = None) -> Merged:
    """`new` is one import's lines, in its order."""
    stored, new = stored[COLUMNS], new[COLUMNS]
    if kind == "ratings":
        return _merge_ratings(stored, new)
    if new["cancelled"].count():
        stored = stored.join(new.drop_nulls("cancelled"), on=[*PAIR, "order"], how="anti")
        new = new.filter(pl.col("cancelled").is_null())
    return _merge_purchases(stored, new, zone)


def is_outdated() -> pl.Expr:
    """Whether an import of an earlier `turn` cancelled the line's order, and the line's own file does not know it.

    That file is the older export, since a shop cannot take a cancellation back.
    """
    turn, cancelled = pl.col("turn"), pl.col("cancelled")
    cancelled_in = pl.when(cancelled == FOR_GOOD).then(turn).min().over(*PAIR, order)
    return (cancelled_in < turn).fill_null(False) & post.is_null() & cancelled.max().over(*PAIR, order, turn).is_null()


def replay(kind: Kind, originals: pl.DataFrame, zone: str | None = None) -> pl.DataFrame:
    """The lines that count once these have been merged import by import, in the order of the column `turn`.

    Lines that cannot be the same purchase do not wait for each other, so there are few rounds however many imports.
    """
    originals = originals.filter(~is_outdated()) if originals["cancelled"].count() else originals
    if originals["turn"].n_unique() == 1:
        return merge(kind, originals.clear(), originals.sort("row")).lines
    originals = originals.sort("turn", "row").with_row_index("cluster")
    groups = PAIR if kind == "ratings" else ["cluster"]
    originals = originals if kind == "ratings" else _clustered(originals)
    rounds = originals.with_columns(round=pl.col("turn").rank("dense").over(groups)).sort("round", maintain_order=True)
    lines = originals.select(COLUMNS).clear()
    for new in rounds.partition_by("round", "post"):
        lines = merge(kind, lines, new, zone).lines
    return lines


def _clustered(lines: pl.DataFrame) -> pl.DataFrame:
    """Give the same `cluster` to lines that share a link, directly or through others."""
    cluster, before = pl.col("cluster"), None
    while before is None or not before.equals(lines["cluster"]):
        before = lines["cluster"]
        for link in LINKS:
            lowest = pl.when(link.is_null()).then(cluster).otherwise(cluster.min().over(*PAIR, link))
            lines = lines.with_columns(cluster=lowest)
    return lines


def _merge_ratings(stored: pl.DataFrame, new: pl.DataFrame) -> Merged:
    new = _latest_ratings(new)
    if stored.is_empty():
        return Merged(new, new.height, 0)
    both = new.join(stored, on=PAIR, suffix=" before")
    winners = both.filter((time >= _before("timestamp")).fill_null(True))
    repeated = value == _before("value")
    added = new.join(both, on=PAIR, how="anti")
    kept = stored.join(winners, on=PAIR, how="anti")
    lines = pl.concat([kept, added, winners.filter(~repeated).select(COLUMNS), _combined(winners.filter(repeated))])
    return Merged(lines, added.height, 0)


def _latest_ratings(rows: pl.DataFrame) -> pl.DataFrame:
    """Of a pair's rows, the later time wins. A row without a time beats all those above it."""
    pair = pl.col("customer_key").cast(pl.Int64) * 2**32 + pl.col("item_key")
    if (repeated := rows.select(pair.is_duplicated()).to_series()).any():
        ranked = rows.filter(repeated).with_columns(untimed=time.is_null().cum_sum().over(pair))
        latest = ranked.sort("untimed", "timestamp", maintain_order=True).filter(pair.is_last_distinct())
        return pl.concat([rows.filter(~repeated), latest.drop("untimed")])
    return rows


def _merge_purchases(stored: pl.DataFrame, new: pl.DataFrame, zone: str | None) -> Merged:
    stored, unrelated = _split_related(stored, new)
    if stored.is_empty():
        return Merged(pl.concat([unrelated, new]), new.height, 0)
    # Sorted by content, so that which of several like lines match does not depend on how they were stored.
    stored, new = (each.sort(list(LINE)).with_row_index("index") for each in (stored, new))
    stored = stored.with_columns(restated=pl.col("index").is_in(_restated(stored, new, zone).implode()))
    matches, new_post = [], new["post"][0]
    for on, of_stored, of_new in _ways_to_match(new_post):
        candidates = stored.filter(of_stored), new.filter(of_new)
        if all(each.height for each in candidates):
            matches.append(found := _match(*candidates, on))
            stored = stored.join(found, left_on="index", right_on="index before", how="anti", maintain_order="left")
            new = new.join(found, on="index", how="anti", maintain_order="left")
    # A file lists an order's item whole, so its surplus lines go. A post may be only one of several scans.
    kept = [
        unrelated,
        (stored if new_post else stored.filter(~pl.col("restated"))).select(COLUMNS),
        new.select(COLUMNS),
    ]
    if not matches:
        return Merged(pl.concat(kept), new.height, 0)
    both = pl.concat(matches)
    differs = pl.any_horizontal(pl.col(name) != _before(name) for name in ("value", "price", "amount"))
    differs |= (pl.col("amount") - _before("value") * _before("price")).abs().gt(0.005) & _before("amount").is_null()
    return Merged(pl.concat([*kept, _combined(both, zone)]), new.height, both.filter(differs).height)


def _split_related(stored: pl.DataFrame, new: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The stored lines that share a link with a new one, and the others."""
    if stored.is_empty():
        return stored, stored
    links = [pl.struct(*PAIR, link).hash() for link in LINKS]
    theirs = new.select(each.implode().alias(str(at)) for at, each in enumerate(links))
    shared = (link.is_not_null() & each.is_in(known) for link, each, known in zip(LINKS, links, theirs, strict=True))
    related = stored.select(pl.any_horizontal(shared)).to_series()
    return stored.filter(related), stored.filter(~related)


def _restated(stored: pl.DataFrame, new: pl.DataFrame, zone: str | None) -> pl.Series:
    """The stored lines of an item on an order that the import lists again.

    An order can be refunded more than once, and posted scan by scan. Such lines are restated only at their own time.
    """
    on, again = [*PAIR, "order", "is_return"], pl.col("timestamp again")
    stored, new = stored.with_columns(is_return), new.with_columns(is_return)
    both_posted = post.is_not_null() & (new["post"][0] is not None)
    needs_time = pl.col("is_return") | both_posted
    whenever = stored.filter(~needs_time).join(new, on=on, how="semi")
    minutes = (time // MINUTE - again // MINUTE).abs()
    clock, clock_again = local(time, zone), local(again, zone)
    is_bare_date = (clock % DAY == 0) | (clock_again % DAY == 0)
    in_another_zone = (minutes <= 14 * 60) & (minutes % 15 == 0)
    near = pl.when(is_bare_date).then(clock // DAY == clock_again // DAY).otherwise(in_another_zone)
    is_same = pl.when(both_posted).then(second == again // SECOND).otherwise(near)
    timed = stored.filter(needs_time).join(new.select(*on, "timestamp").unique(), on=on, suffix=" again")
    return pl.concat([whenever["index"], timed.filter(is_same.fill_null(True))["index"]])


def _ways_to_match(new_post: int | None) -> Iterator[tuple[list[pl.Expr], pl.Expr, pl.Expr]]:
    """From the surest: what two lines must share, and which stored and new lines may match on that."""
    restated, anyone = pl.col("restated"), pl.lit(True)
    yield [order, value, second], restated, anyone
    yield [order, is_return], restated, anyone
    # Two posts are one sale only at the very same time, and never if each has its own key.
    same_time = post.ne_missing(POSTED_WITH_KEY) if new_post == POSTED_WITH_KEY else anyone
    same_second = post.is_null() if new_post else anyone
    for moment, allowed in ((time, same_time), (second, same_second)):
        yield [value, moment], allowed & ~restated, order.is_null()
        yield [value, moment], allowed & order.is_null(), order.is_not_null()
    yield [value, pl.col("fingerprint")], anyone, anyone


def _match(stored: pl.DataFrame, new: pl.DataFrame, on: list[pl.Expr]) -> pl.DataFrame:
    """Each new line beside its stored one. The nth of several like lines matches only the other side's nth."""

    def numbered(lines: pl.DataFrame) -> pl.DataFrame:
        complete = lines.filter(each.is_not_null() for each in on).with_columns(key=pl.struct(*PAIR, *on))
        return complete.with_columns(nth=pl.int_range(pl.len()).over("key"))

    return numbered(new).join(numbered(stored), on=["key", "nth"], suffix=" before").drop("key", "nth")


def _before(name: str) -> pl.Expr:
    return pl.col(f"{name} before")


def _combined(both: pl.DataFrame, zone: str | None = None) -> pl.DataFrame:
    """The new lines, with whatever they lack taken from the stored ones. A line that adds nothing keeps its row."""
    earlier_time, price = _before("timestamp"), pl.col("price")
    is_cut_short = (time == earlier_time // SECOND * SECOND) | (
        local(time, zone) == local(earlier_time, zone) // DAY * DAY
    )
    scaled = _before("amount") * pl.when(value == _before("value")).then(1).when(_before("value") != 0).then(
        value / _before("value")
    )
    lines = both.with_columns(
        *(pl.coalesce(name, _before(name)) for name in ("order", "price", "title", "fingerprint")),
        timestamp=pl.when(time.is_null() | is_cut_short).then(earlier_time).otherwise(time),
        amount=pl.coalesce("amount", pl.when((price == _before("price")).fill_null(True)).then(scaled)),
        post=pl.max_horizontal(post, _before("post")),
        extra=_combined_extras(both),
    )
    unchanged = pl.all_horizontal(pl.col(name).eq_missing(_before(name)) for name in LINE if name not in PAIR)
    return lines.with_columns(row=pl.when(unchanged).then(_before("row"))).select(COLUMNS)


def _combined_extras(both: pl.DataFrame) -> pl.Series:
    def combined(earlier: str, later: str) -> str:
        known = json.loads(earlier)
        now = known | {name: text for name, text in json.loads(later).items() if text is not None}
        return earlier if now == known else json.dumps(now, ensure_ascii=False)

    names = ["extra before", "extra"]
    differing = both.filter(pl.col("extra") != _before("extra")).select(names).unique()
    differing = differing.with_columns(
        combined=pl.Series([combined(*row) for row in differing.rows()], dtype=pl.String)
    )
    found = both.select(names).join(differing, on=names, how="left", maintain_order="left")
    return found.select(pl.coalesce("combined", *reversed(names))).to_series()
