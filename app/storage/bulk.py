"""Frames into and out of the database, without a Python call for each row."""

import io
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any, TypeVar

import polars as pl
from sqlalchemy import BigInteger, ColumnElement, Double, Integer, Select, Table, Text, case, cast, func, select
from sqlalchemy.orm import Session

T = TypeVar("T")
BATCH_ROWS = 100_000  # about a tenth of a second of SQLite's write lock
ROWS_A_STATEMENT = 120  # on SQLite, where starting a statement costs more than a row does
DTYPES = {Integer: pl.Int32, BigInteger: pl.Int64, Double: pl.Float64, Text: pl.String}


def insert_frame(session: Session, table: Table, frame: pl.DataFrame) -> None:
    if frame.is_empty():
        return
    connection = session.connection()
    quote = connection.dialect.identifier_preparer.quote
    target = f"{table.name} ({', '.join(map(quote, frame.columns))})"
    if connection.dialect.name == "sqlite":
        values = tuple(chain.from_iterable(zip(*(column.to_list() for column in frame), strict=True)))
        row = f"({', '.join('?' * frame.width)})"
        for size, statements in groupby(chunks(values, ROWS_A_STATEMENT * frame.width), len):
            sql = f"INSERT INTO {target} VALUES {', '.join([row] * (size // frame.width))}"
            connection.exec_driver_sql(sql, list(statements))
        return
    text = io.BytesIO()
    frame.write_csv(text, include_header=False)
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
        copy.write(text.getbuffer())


def read_frame(session: Session, query: Select[*tuple[Any, ...]]) -> pl.DataFrame:
    """The rows, in any order. Each column is fetched as one JSON array, which is several times faster than by row."""
    columns, connection = query.subquery().c, session.connection()
    arrays = connection.execute(select(*(_as_json(column, connection.dialect.name) for column in columns))).one()
    return pl.DataFrame(
        pl.Series([array or "[]"]).str.json_decode(pl.List(DTYPES[type(column.type)]))[0].alias(column.name)
        for column, array in zip(columns, arrays, strict=True)
    )


def _as_json(column: ColumnElement[Any], dialect: str) -> ColumnElement[str]:
    if dialect != "sqlite":
        return cast(func.json_agg(column), Text)
    if not isinstance(column.type, Double):
        return func.json_group_array(column)
    # SQLite's JSON rounds to 15 digits. `quote` is exact but slow, so it is used only for fractions.
    whole = cast(column, Integer)
    return (
        "[" + func.group_concat(case((column == whole, whole), else_=func.lower(func.quote(column))), type_=Text) + "]"
    )


def chunks(values: Sequence[T], size: int = 10_000) -> Iterator[Sequence[T]]:
    """Pieces that fit a statement's limit on parameters."""
    return (values[start : start + size] for start in range(0, len(values), size))
