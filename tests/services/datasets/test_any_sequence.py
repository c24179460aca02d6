"""After any imports, posts, replacements and undos, the store holds what a few plain lines of Python say."""

import io
import random
from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial

import polars as pl
import pytest

from app import failpoints
from app.formats.read.options import ReadOptions
from app.services.datasets import changes, datasets, tallies
from app.services.datasets.imports import Days, queue_import
from app.services.datasets.posts import Interaction, post_interactions
from app.services.datasets.pruning import prune_imports
from app.services.datasets.undo import undo_import
from app.services.editions.retention import has_locked_addresses
from app.services.jobs import jobs
from app.services.jobs.runner import run_job
from tests.direct import finish

TIMES = [None, datetime(2026, 1, 5, 9, 30), datetime(2026, 1, 5, 11, 30), datetime(2026, 4, 1, 9, 30)]
JANUARY = Days(starts=date(2026, 1, 1), ends=date(2026, 1, 31))


@dataclass(frozen=True)
class Line:
    user: str
    item: str
    value: float
    time: datetime | None
    order: str | None
    price: float | None
    source: object = None  # its file's content, or its post's key
    posted: bool = False
    cancelled: bool = False

    def sort_key(self):
        return [(each is not None, each) for each in (self.value, self.time, self.order, self.price, self.posted)]


def restates(new, old):
    if not new.order or new.order != old.order or (new.value < 0) != (old.value < 0):
        return False
    if None in (new.time, old.time):
        return True
    if new.posted and old.posted:
        return new.time == old.time
    return new.value > 0 or abs(new.time - old.time).days < 1


def with_purchases(held, lines):
    """One customer's lines of one item, after an import."""
    held = [old for old in held if not any(new.cancelled and new.order == old.order for new in lines)]
    if not (lines := [new for new in lines if not new.cancelled]):
        return held
    held, lines = sorted(held, key=Line.sort_key), sorted(lines, key=Line.sort_key)
    restated = [old for old in held if any(restates(new, old) for new in lines)]
    others, merged, is_post = [old for old in held if old not in restated], [], lines[0].posted

    def same_moment(new, old):
        return new.time and (new.value, new.time) == (old.value, old.time) and not (new.posted and old.posted)

    for among, is_same in (
        (restated, lambda new, old: new.time and (new.order, new.value, new.time) == (old.order, old.value, old.time)),
        (restated, lambda new, old: new.order == old.order and (new.value < 0) == (old.value < 0)),
        (others, lambda new, old: not new.order and same_moment(new, old)),
        (others, lambda new, old: not old.order and same_moment(new, old)),
        (
            others,
            lambda new, old: (
                (new.value, new.source) == (old.value, old.source)
                and not (new.time or new.order or old.time or old.order)
            ),
        ),
    ):
        for new in list(lines):
            if old := next((old for old in among if is_same(new, old)), None):
                among.remove(old), lines.remove(new)
                known = {
                    name: getattr(new, name) or getattr(old, name) for name in ("time", "order", "price", "posted")
                }
                merged.append(replace(new, **known))
    return others + merged + lines + (restated if is_post else [])


def with_ratings(held, lines):
    def later(old, new):
        return old if old.time and new.time and old.time > new.time else new

    new = lines[0]
    for line in lines[1:]:
        new = later(new, line)
    if not held or later(held[0], new) is not new:
        return held or [new]
    (old,) = held
    return [replace(new, time=new.time or old.time) if new.value == old.value else new]


def expected(kind, imports):
    counting = []
    for lines, mode in imports:
        if mode != "append":
            counting = [
                [old for old in each if mode == "january" and not (old.time and old.time.month == 1)]
                for each in counting
            ]
        counting.append(lines)
    pairs, cancelled = {}, set()
    for lines in counting:
        for pair in {(line.user, line.item) for line in lines}:
            theirs = [line for line in lines if (line.user, line.item) == pair]
            known = {(pair, line.order) for line in theirs if line.cancelled}
            theirs = [line for line in theirs if line.posted or (pair, line.order) not in cancelled - known]
            cancelled |= known
            pairs[pair] = (with_ratings if kind == "ratings" else with_purchases)(pairs.get(pair, []), theirs)
    return Counter((a.user, a.item, a.value, a.time, a.order, a.price) for held in pairs.values() for a in held)


class Shop:
    """Does each step to the store, and notes it for `expected`."""

    def __init__(self, backend, kind, seed):
        self.backend, self.kind, self.name, self.random = backend, kind, f"{kind}{seed}", random.Random(seed)
        self.imports, self.files = {}, []
        datasets.put_dataset(backend, self.name, datasets.DatasetSettings(kind=kind))

    def lines(self, most):
        pick, bought = self.random.choice, self.kind == "purchases"
        values, orders, prices = (
            ([1.0, 1.0, 2.0, -1.0], [None, None, "A-1", "B-77"], [None, 2.5, 3.0])
            if bought
            else ([1.0, 5.0], [None], [None])
        )
        return [
            Line(pick("abc"), pick("xy"), *map(pick, (values, TIMES, orders, prices)))
            for _ in range(self.random.randint(1, most))
        ]

    def queue(self, mode):
        lines = self.random.choice(self.files) if self.files and self.random.random() < 0.2 else self.lines(14)
        if mode == "january":
            lines = [*lines, replace(lines[0], time=TIMES[1])]
        if lines[0].order and lines[0].value > 0 and self.random.random() < 0.6:
            lines = [*lines[1:], *(replace(lines[0], item=item, cancelled=True) for item in "xy")]
            lines = [a for a in lines if a.value > 0 or a.order != lines[-1].order]
        self.files.append(lines)
        rows = [(a.user, a.item, a.value, a.time, a.order, a.price, "void" if a.cancelled else "paid") for a in lines]
        names = ["user", "item", datasets.VALUE_NAMES[self.kind], "timestamp", "order", "price", "status"]
        pl.DataFrame(rows, names, orient="row").write_parquet(file := io.BytesIO())
        file.seek(0)
        how = ("append", None) if mode == "append" else ("replace", JANUARY if mode == "january" else None)
        source = tuple(row[:4] for row in rows)
        return queue_import(self.backend, self.name, file, ReadOptions(), *how), [
            replace(a, source=source) for a in lines
        ]

    def upload(self, mode="append"):
        job, lines = self.queue(mode)
        report = finish(self.backend, job)
        assert report["rows"] == report["stored"] + report["replaced"] + sum(report["skipped"].values())
        self.imports[report["import"]] = lines, mode

    def post(self):
        key, name = str(self.random.random()), datasets.VALUE_NAMES[self.kind]
        lines = [replace(line, source=key, posted=True) for line in self.lines(3)]
        posted = [
            Interaction(
                user=a.user,
                item=a.item,
                timestamp=a.time and a.time.isoformat(),
                order=a.order,
                price=a.price,
                **{name: a.value},
            )
            for a in lines
        ]
        self.imports[post_interactions(self.backend, self.name, posted, key).id] = lines, "append"

    def undo(self):
        numbers = list(self.imports)
        start = max((at for at, number in enumerate(numbers) if self.imports[number][1] == "replace"), default=0)
        if numbers:
            undo_import(self.backend, self.name, number := self.random.choice(numbers[start:]))
            del self.imports[number]

    def cancel_an_import(self):
        job, _ = self.queue(self.random.choice(["append", "replace", "january"]))
        run_job(self.backend, job.id, lambda share, _: share > 0.5 and jobs.cancel_job(self.backend, job.id))

    def post_during(self, step):
        failpoints.actions["change-written"] = self.post
        try:
            step()
        finally:
            del failpoints.actions["change-written"]

    def prune(self):
        prune_imports(self.backend, has_locked_addresses())

    def check(self):
        file, wanted = io.BytesIO(), expected(self.kind, self.imports.values())
        datasets.export_table(self.backend, self.name, "interactions", file)
        rows = pl.read_parquet(file.getvalue()).to_dicts()
        names = ["user", "item", datasets.VALUE_NAMES[self.kind], "timestamp", "order", "price"]
        assert Counter(tuple(map(row.get, names)) for row in rows) == wanted
        found = datasets.get_dataset(self.backend, self.name)
        users, items = (len({row[at] for row in wanted}) for at in (0, 1))
        assert (found.users, found.items, found.interactions) == (users, items, wanted.total())


@pytest.mark.parametrize(("kind", "seeds"), [("purchases", 5), ("ratings", 2)])
@pytest.mark.repeats("postgres-purchases")
def test_any_sequence_of_changes(backend, monkeypatch, kind, seeds):
    monkeypatch.setattr(tallies, "SLICE_LINES", 12)
    monkeypatch.setattr(changes, "HIDDEN_GRACE_SECONDS", 0)
    for seed in range(seeds):
        shop = Shop(backend, kind, seed + 100 * backend.db.is_sqlite)
        steps = [shop.upload] * 4 + [shop.post, shop.undo] * 3 + [shop.cancel_an_import, shop.prune]
        steps += [partial(shop.upload, "replace"), partial(shop.upload, "january")]
        for _ in range(14):
            step = shop.random.choice(steps)
            shop.post_during(step) if shop.random.random() < 0.3 else step()
            shop.check()
