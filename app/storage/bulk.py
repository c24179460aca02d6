"""Frames into and out of the database, without a Python call for each row."""

import io
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import polars as pl
from sqlalchemy import BigInteger, Boolean, Connection, Double, Integer, Select, Table, Text

T = TypeVar("T")
BATCH_ROWS = 100_000  # about a tenth of a second of SQLite's write lock
DTYPES = {Integer: pl.Int32, BigInteger: pl.Int64, Double: pl.Float64, Text: pl.String, Boolean: pl.Boolean}


def insert_frame(connection: Connection, table: Table, frame: pl.DataFrame) -> None:
    if frame.is_empty():
        return
    quote = connection.dialect.identifier_preparer.quote
    target = f"{table.name} ({', '.join(map(quote, frame.columns))})"
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * frame.width)})", frame.rows())
        return
    text = io.BytesIO()
    frame.write_csv(text, include_header=False)
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
        copy.write(text.getbuffer())


def read_frame(connection: Connection, query: Select[*tuple[Any, ...]]) -> pl.DataFrame:
    schema = {column.name: DTYPES[type(column.type)] for column in query.selected_columns}
    return pl.DataFrame([tuple(row) for row in connection.execute(query)], schema=schema, orient="row")


def chunks(values: Sequence[T], size: int = 10_000) -> Iterator[Sequence[T]]:
    """Pieces that fit a statement's limit on parameters."""
    return (values[start : start + size] for start in range(0, len(values), size))
