"""Whether a change costs what it is, or what the history is. The lines are generated, as a till exports them."""

import io
import tempfile
from pathlib import Path
from statistics import median

import polars as pl
from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, Table, Text

from app.storage.bulk import chunks, insert_frame
from benchmarks import generated
from benchmarks.measuring import followed, peak_memory, services, stopwatch, timed_import
from tests.harness import STACKS

CUSTOMERS, ITEMS, LINES, TASTES = 330_000, 50_000, 10**7, 200
DAY, ROUNDS = 86_400, 3
day = (pl.col("timestamp") - generated.FIRST_SECOND) // DAY + 1
WEEK, YEAR = "2025-12-24", "2025-01-08"  # the first days of two mailings that are replayed


def _seconds(action, *arguments, **options):
    with stopwatch() as time:
        action(*arguments, **options)
    return time.seconds


def _upload(api, dataset, lines):
    content = io.BytesIO(lines.write_csv().encode())
    return _seconds(lambda: followed(api, api.upload(dataset, content)))


def _bare_copy(database, lines):
    """The same lines, in the file's order, into a table whose one index is its key."""
    key = [Column(name, Integer, primary_key=True, autoincrement=False) for name in ("user", "line")]
    kinds = {"item": Integer, "quantity": Double, "timestamp": BigInteger, "order": Text, "price": Double}
    table = Table("bare", MetaData(), *key, *(Column(*each) for each in kinds.items()), sqlite_with_rowid=False)
    with stopwatch() as time, database.write() as session:
        table.create(session.connection())
        for some in lines.with_row_index("line").iter_slices(10**6):
            insert_frame(session, table, some)
    table.drop(database.engine)
    return time.seconds


def _ahead(lines, orders):
    """The same lines as other orders, so that each round imports what is new."""
    return lines.with_columns(pl.col("order") + orders)


def ten_million_lines(data):
    lines = generated.lines_of("purchases", CUSTOMERS, ITEMS, LINES, TASTES)
    with tempfile.TemporaryDirectory() as folder:
        lines.write_csv(path := Path(folder) / "lines.csv")
        for stack in STACKS:
            bare = None
            for release, running in services(stack):
                api = running.api
                if stack == "postgres":
                    bare = bare or _bare_copy(running.backend().db, lines)
                with peak_memory(running.process.pid) as memory:
                    dataset, seconds = timed_import(api, "purchases", path)
                campaign = api.campaign(dataset, groups=2, holdout={"no_flyer": 0.1})
                for starts in (WEEK, YEAR):
                    api.result(api.call("POST", f"{campaign}/editions", {"starts": starts, "ends": "2025-12-31"}))
                one_more = [_upload(api, dataset, _ahead(lines.tail(1), 1 + n)) for n in range(ROUNDS)]
                counts = []
                for _ in range(ROUNDS):
                    api.call("POST", f"/datasets/{dataset}/interactions", [{"user": "1", "item": "1"}])
                    counts.append(_seconds(api.get, f"/datasets/{dataset}"))
                week, year = (f"{campaign}/editions/{number}/effect" for number in (1, 2))
                yield {
                    "stack": stack,
                    "release": release,
                    "import_seconds": seconds,
                    "bare_copy_seconds": bare,
                    "import_megabytes": memory.megabytes,
                    "one_more_row_seconds": median(one_more),
                    "counts_seconds": median(counts),
                    "effect_of_a_week_seconds": _seconds(api.get, week, since=f"{WEEK}T00:00:00"),
                    "effect_of_the_year_seconds": _seconds(api.get, year, since=f"{YEAR}T00:00:00"),
                }


def nightly(data):
    """Medians of the three nights up to the 36th, and up to the 365th. The other nights are imported 30 at a time."""
    nights = generated.lines_of("purchases", CUSTOMERS, ITEMS, LINES, TASTES).with_columns(day=day)
    nights = nights.partition_by("day", include_key=False)
    for stack in STACKS:
        for release, running in services(stack):
            api, seconds = running.api, []
            dataset = api.dataset("purchases")
            for first, last in ((0, 36), (36, 365)):
                for some in chunks(nights[first : last - ROUNDS], 30):
                    _upload(api, dataset, pl.concat(some))
                seconds.append(median(_upload(api, dataset, each) for each in nights[last - ROUNDS : last]))
            yield {
                "stack": stack,
                "release": release,
                "night_36": seconds[0],
                "night_365": seconds[1],
                "ratio": seconds[1] / seconds[0],
            }


def posts(data):
    """A new customer's flyer, after so many requests that each posted one line."""
    lines = generated.lines_of("purchases", 4000, 2000, 120_000, 10).cast(
        {"user": pl.String, "item": pl.String, "order": pl.String}
    )
    for stack in STACKS:
        for release, running in services(stack):
            api, seconds = running.api, []
            dataset = api.dataset("purchases", lines.head(15_000))
            campaign, path = api.built(dataset), f"/datasets/{dataset}/interactions"
            later = (
                lines[15_000:].select("user", "item", "timestamp", *["order", "price"] * (release == "this")).to_dicts()
            )
            for first, last in ((0, 10_000), (10_000, 100_000)):
                with stopwatch() as posting:
                    for line in later[first:last]:
                        api.call("POST", path, [line])
                users = [f"new-{last}-{n}" for n in range(21)]
                api.call("POST", path, [{"user": user, "item": "1"} for user in users])
                seconds.append(median(_seconds(api.flyer, campaign, user) for user in users))
            yield {
                "stack": stack,
                "release": release,
                "after_10000_seconds": seconds[0],
                "after_100000_seconds": seconds[1],
                "ratio": seconds[1] / seconds[0],
                "one_post_seconds": posting.seconds / (last - first),
            }
