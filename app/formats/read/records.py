"""JSON and JSON Lines: an object per row. Numbers keep their digits, so long ids and prices stay as written."""

import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from app.errors import BadInput, TooLarge
from app.formats.read import grid
from app.formats.read.grid import Chunk, Grid, Row
from app.formats.read.options import MAX_JSON_FILE_BYTES, ReadOptions
from app.formats.read.report import Form
from app.formats.read.text import TextFile

_DECODER = json.JSONDecoder(parse_int=str, parse_float=lambda text: text.removesuffix(".0"), parse_constant=str)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_NOT_AN_OBJECT = "not a JSON object"

Records = Callable[[], Iterator[tuple[int, Any, float]]]  # number, decoded value, share of the file read


def is_json(start: str) -> bool:
    """Detect JSON, even after a comment or a code fence, so that such a file gets a JSON error message."""
    return bool(re.match(r'\s*((```|//|#).*\s+)?(\{\s*["}]|\[\s*[\[{\]])', start))


def json_grid(file: TextFile, options: ReadOptions) -> Grid:
    form: Form = "jsonl" if _is_json_lines(file.start) else "json"
    records: Records = (lambda: _json_lines(file)) if form == "jsonl" else _document(file)
    names: dict[str, None] = {}
    for _, record, _ in records():  # any record may bring a new key
        if isinstance(record, dict):
            names.update(dict.fromkeys(_flat(record)))
            grid.check_width(len(names), options)

    def rows() -> Iterator[tuple[Row, float]]:
        for number, record, share in records():
            if isinstance(record, dict):
                yield Row(number, list(map(_flat(record).get, names))), share
            else:
                yield Row(number, [], None if record is None else _NOT_AN_OBJECT), share

    def chunks(first_line: int, width: int) -> Iterator[Chunk]:
        remaining = rows()
        while batch := list(islice(remaining, grid.rows_per_batch(4 * width))):
            yield grid.frame_of([row for row, _ in batch], width), batch[-1][1]

    head = [row for row, _ in islice(rows(), grid.HEAD_ROWS)]
    return Grid(form, head, chunks, names=list(names), encoding=file.encoding)


def _is_json_lines(start: str) -> bool:
    first, _, rest = start.strip().partition("\n")
    record = _decoded(first)
    return isinstance(record, dict) and (bool(rest) or not _lists_of_objects(record))


def _decoded(line: str) -> Any:
    try:
        return _DECODER.decode(line) if line.strip() else None
    except ValueError, RecursionError:
        return line


def _json_lines(file: TextFile) -> Iterator[tuple[int, Any, float]]:
    lines = ((line, share) for block, share in file.line_blocks() for line in block[:-1].split("\n"))
    return ((number, _decoded(line), share) for number, (line, share) in enumerate(lines, 1))


def _document(file: TextFile) -> Records:
    if file.size > MAX_JSON_FILE_BYTES:
        raise TooLarge(f"A JSON document may have {MAX_JSON_FILE_BYTES:,} bytes. Send JSON Lines or CSV instead.")
    try:
        document = _DECODER.decode("".join(block for block, _ in file.blocks()))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"The file is not valid JSON: {error}. Mend it or export it again.") from error
    if isinstance(document, dict):
        lists = _lists_of_objects(document)
        if len(lists) != 1:
            raise BadInput("The JSON must be a list with an object per row, or an object that holds one such list.")
        document = lists[0]
    return lambda: ((number, record, number / len(document)) for number, record in enumerate(document, 1))


def _lists_of_objects(document: dict[str, Any]) -> list[list[Any]]:
    return [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]


def _flat(record: dict[str, Any]) -> dict[str, str | None]:
    """Flatten a record to text cells: `customer.id` names a nested key, and a list becomes `a|b`."""
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            cells |= {_storable(f"{key}.{inner}"): _text(part) for inner, part in value.items()}
        else:
            cells[_storable(key)] = _text(value)
    return cells


def _text(value: Any) -> str | None:
    if isinstance(value, list) and all(isinstance(part, str) for part in value):
        value = "|".join(value)
    if value is None or value == "":
        return None
    return _storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _storable(text: str) -> str:
    return text if text.isprintable() else _UNSTORABLE.sub("", text)
