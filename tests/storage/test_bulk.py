"""Frames come back from either database exactly as they went in."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal
from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, Table, Text, select

from app.storage.bulk import insert_frame, read_frame
from app.storage.database import Database
from tests.harness import stack_settings

TEXTS = ["", None, "007", '{"a": 1}', 'a "b", c\\', "line\r\nbreak\t", "é😀", "null", "\\.", "\\N"]


def test_awkward_values_survive(stack, tmp_path):
    rng = np.random.default_rng(0)
    values = [0.1 + 0.2, None, 3.0, -1e18, 1e19, 0.5, *(rng.standard_normal(494) * 10.0 ** rng.integers(-30, 30, 494))]
    times = [None, -1, 2**53 + 1, 0, 1_700_000_000_000] * 100
    frame = pl.DataFrame({"line": np.arange(500, dtype=np.int32), "value": values, "time": times, "text": TEXTS * 50})
    columns = map(Column, frame.columns, (Integer, Double, BigInteger, Text), strict=False)
    table = Table("sample", MetaData(), *columns)
    embedded = f"sqlite:///{tmp_path}/db"
    with stack_settings(stack) as settings, Database(settings.get("database_url", embedded)).write() as session:
        table.create(session.connection())
        assert_frame_equal(read_frame(session, select(table)), frame.clear())
        insert_frame(session, table, frame)
        assert_frame_equal(read_frame(session, select(table)).sort("line"), frame, check_exact=True)
        assert_frame_equal(read_frame(session, select(table).where(table.c.line == 1)), frame[1])
