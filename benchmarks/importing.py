"""An import through HTTP beside a bare bulk insert of the same rows into the same table; and its memory."""

import tempfile
from pathlib import Path
from statistics import median

import polars as pl
from sqlalchemy import delete

from app.storage.bulk import insert_frame
from app.storage.tables import interactions
from benchmarks import generated
from benchmarks.measuring import peak_memory, service, stopwatch, timed_import
from benchmarks.public import RATINGS, read_ratings
from tests.harness import STACKS

ROUNDS = 3


def _bare_insert(database, rows):
    """One transaction of ready numbers, in the order of the key: executemany on SQLite, COPY on PostgreSQL."""
    ready = rows.rows()
    with stopwatch() as time, database.write() as session:
        if database.is_sqlite:
            marks = ", ".join("?" * rows.width)
            session.connection().exec_driver_sql(
                f"INSERT INTO interactions ({', '.join(rows.columns)}) VALUES ({marks})", ready
            )
        else:
            insert_frame(session, interactions, rows)
    with database.write() as session:
        session.execute(delete(interactions).where(interactions.c.batch_id == rows["batch_id"][0]))
    return time.seconds


def measure(data):
    rows = read_ratings(data, "ml-1m").select(
        batch_id=2**31 - 1,
        customer_key=pl.col("user").cast(pl.Int32),
        line=pl.int_range(pl.len()),
        item_key=pl.col("item").cast(pl.Int32),
        value="rating",
        timestamp=0,
    )
    rows = rows.sort("customer_key", "line")
    with tempfile.TemporaryDirectory() as folder:
        tenfold = generated.write(Path(folder) / "large.csv", "ratings", 100_000, 20_000, 10**7, tastes=100)
        for stack in STACKS:
            with service(stack) as running:
                api, database = running.api, running.backend().db
                rounds = [
                    (timed_import(api, "ratings", data / RATINGS["ml-1m"])[1], _bare_insert(database, rows))
                    for _ in range(ROUNDS)
                ]
                seconds, bare = map(median, zip(*rounds, strict=True))
                with peak_memory(running.process.pid) as memory:
                    _, large = timed_import(api, "ratings", tenfold)
            yield {
                "stack": stack,
                "ml1m_seconds": seconds,
                "bare_insert_seconds": bare,
                "ratio": seconds / bare,
                "10m_seconds": large,
                "10m_megabytes": memory.megabytes,
            }
