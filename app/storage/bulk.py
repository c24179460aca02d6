"""Frames into and out of the database, without a Python call for each row."""

import io
import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, groupby
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import (
    ARRAY,
    JSON,
    BigInteger,
    ColumnElement,
    Double,
    Integer,
    LargeBinary,
    Select,
    Table,
    TableValuedAlias,
    Text,
    any_,
    case,
    cast,
    func,
    literal,
    select,
)
from sqlalchemy.orm import Session

LAST_KEY = 2**31 - 2
PAGE_KEYS = 250_000
READERS = 2
BATCH_ROWS = 100_000  # about a tenth of a second of SQLite's write lock
ROWS_A_STATEMENT = 120  # on SQLite, where starting a statement costs more than a row does
DTYPES = {Integer: pl.Int32, BigInteger: pl.Int64, Double: pl.Float64, Text: pl.String}
# How PostgreSQL sends a number: its function, numpy's name for the type, and the value that stands for null.
BINARY: dict[type, tuple[Any, str, float]] = {
    Integer: (func.int4send, "i4", 1 - 2**31),
    BigInteger: (func.int8send, "i8", 1 - 2**63),
    Double: (func.float8send, "f8", -np.inf),
}


def insert_frame(session: Session, table: Table, frame: pl.DataFrame) -> None:
    if frame.is_empty():
        return
    connection = session.connection()
    quote = connection.dialect.identifier_preparer.quote
    frame = frame.drop(column.name for column in frame if column.null_count() == frame.height)
    target = f"{table.name} ({', '.join(map(quote, frame.columns))})"
    if connection.dialect.name == "sqlite":
        # Binding a value is most of the cost, so a number that all rows share is written into the statement.
        shared = {each.name: str(each[0]) for each in frame if frame.height > ROWS_A_STATEMENT and _is_constant(each)}
        row, frame = f"({', '.join(shared.get(name, '?') for name in frame.columns)})", frame.drop(shared)
        values = tuple(chain.from_iterable(zip(*(column.to_list() for column in frame), strict=True)))
        for size, statements in groupby(chunks(values, ROWS_A_STATEMENT * frame.width), len):
            sql = f"INSERT INTO {target} VALUES {', '.join([row] * (size // frame.width))}"
            connection.exec_driver_sql(sql, list(statements))
        return
    text = io.BytesIO()
    in_hex = ((r"\x" + column.bin.encode("hex")).alias(column.name) for column in frame if column.dtype == pl.Binary)
    frame.with_columns(in_hex).write_csv(text, include_header=False)
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
        copy.write(text.getbuffer())


def _is_constant(column: pl.Series) -> bool:
    return column.dtype.is_integer() and not column.has_nulls() and column.min() == column.max()


def read_frame(session: Session, query: Select[*tuple[Any, ...]]) -> pl.DataFrame:
    """The rows, in any order. Each column is fetched as one value, which is several times faster than by row.

    A database limits the size of a value, so a query that grows with the data needs `read_in_pages` or a range.
    """
    columns, connection = query.subquery().c, session.connection()
    pack = _for_sqlite if connection.dialect.name == "sqlite" else _for_postgres
    packed = connection.execute(select(*map(pack, columns)), execution_options={"binary": True}).one()
    if packed[0] in (None, "[]"):
        return pl.DataFrame(schema={column.name: DTYPES[type(column.type)] for column in columns})
    return pl.DataFrame(
        {column.name: _unpacked(column, values) for column, values in zip(columns, packed, strict=True)}
    )


def _for_postgres(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """Text as a JSON array, and numbers as their bytes."""
    if type(column.type) not in BINARY:
        return cast(func.json_agg(column), Text)
    send, _, null = BINARY[type(column.type)]
    return func.string_agg(send(func.coalesce(column, cast(null, column.type))), b"", type_=LargeBinary)


def _for_sqlite(column: ColumnElement[Any]) -> ColumnElement[Any]:
    if not isinstance(column.type, Double):
        return func.json_group_array(column)
    # SQLite's JSON rounds to 15 digits. `quote` is exact but slow, so it is used only for fractions.
    whole = cast(column, Integer)
    return (
        "[" + func.group_concat(case((column == whole, whole), else_=func.lower(func.quote(column))), type_=Text) + "]"
    )


def _unpacked(column: ColumnElement[Any], packed: str | bytes) -> pl.Series:
    if isinstance(packed, str):
        return pl.Series([packed]).str.json_decode(pl.List(DTYPES[type(column.type)]))[0]
    _, form, null = BINARY[type(column.type)]
    numbers = np.frombuffer(packed, f">{form}").astype(form)
    return pl.Series(numbers).scatter(np.flatnonzero(numbers == null), None)


def read_in_pages(session: Session, query: Select[*tuple[Any, ...]], key: ColumnElement[int] | Any) -> pl.DataFrame:
    """`read_frame`, for one span after another of an indexed key that few rows share."""
    return pl.concat(read_frame(session, query.where(key.between(*span))) for span in key_spans(session, query, key))


def key_spans(session: Session, query: Select[*tuple[Any, ...]], key: Any) -> list[tuple[int, int]]:
    """Spans of `PAGE_KEYS` keys that cover the query's rows. There is always one."""
    ends = query.with_only_columns(func.min(key), func.max(key), maintain_column_froms=True)
    lowest, highest = session.execute(ends).one()
    return [
        (start, min(start + PAGE_KEYS - 1, LAST_KEY)) for start in range(lowest or 0, (highest or 0) + 1, PAGE_KEYS)
    ]


def read_ahead[T, U](read: Callable[[T], U], pieces: Iterable[T]) -> Iterator[U]:
    """Each piece's result in turn, while the next few are read."""
    with ThreadPoolExecutor(READERS) as pool:
        started: deque[Future[U]] = deque()
        for piece in pieces:
            started.append(pool.submit(read, piece))
            if len(started) > READERS:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def in_background[T](results: Iterator[T]) -> Iterator[T]:
    """The same results, each made while the one before is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, results, None)
        while (result := coming.result()) is not None:
            coming = pool.submit(next, results, None)
            yield result


def rows_of(session: Session, values: dict[int, int]) -> TableValuedAlias:
    """A table with the columns `key` and `value`, which a statement must cast, sent as one parameter."""
    text = literal(json.dumps(values), Text)
    is_sqlite = session.get_bind().dialect.name == "sqlite"
    return (func.json_each(text) if is_sqlite else func.json_each_text(cast(text, JSON))).table_valued("key", "value")


def is_among(session: Session, column: Any, numbers: Sequence[int]) -> ColumnElement[bool]:
    """`column IN numbers`, for any number of them."""
    listed = json.dumps(list(numbers))
    if session.get_bind().dialect.name == "sqlite":
        return column.in_(select(func.json_each(listed).table_valued("value")))
    # Only a constant is hashed. A parameter would be searched from end to end for each row.
    return column == any_(cast(literal(f"{{{listed[1:-1]}}}", Text, literal_execute=True), ARRAY(column.type)))


def chunks[T](values: Sequence[T], size: int = 10_000) -> Iterator[Sequence[T]]:
    """Pieces that fit a statement's limit on parameters."""
    return (values[start : start + size] for start in range(0, len(values), size))
