"""Turns chunks of cells into batches, and accounts for every row that it leaves out."""

import polars as pl

from app.errors import BadInput, TooLarge
from app.formats.read.conventions import Conventions, attribute_marks
from app.formats.read.grid import TOO_FEW_CELLS, TOO_MANY_CELLS, Grid, cell
from app.formats.read.numbers import normalised, to_numbers
from app.formats.read.options import MAX_FIELD_LENGTH, MAX_ID_LENGTH, MONEY, RECEIPT_COLUMNS, ReadOptions, Role, Scale
from app.formats.read.report import EXAMPLES, Tally
from app.formats.read.roles import Columns
from app.formats.read.times import TIME
from app.formats.read.values import as_written, without_currency

_NOTHING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N", "-", "?"]
_NO_TIME = [*_NOTHING, "NaT", "0000-00-00", "0000-00-00 00:00:00"]
_LARGEST_VALUE = 1e15
_NO_TEXT = pl.lit(None, pl.String)

_LONG_ID = f"an id of more than {MAX_ID_LENGTH} characters"
_ROUNDED_ID = "an id that a spreadsheet has rounded"
_NOT_A_NUMBER = "not a usable number"
_NOT_A_TIME = "not a time"
_OFF_SCALE = "a rating outside the dataset's scale"
_ADVICE = {
    TOO_MANY_CELLS: "Put quotes around cells that hold the separator.",
    TOO_FEW_CELLS: "Give every row all its separators, and check that the file is not cut short.",
    _ROUNDED_ID: "Export the ids again, formatted as text.",
    _NOT_A_NUMBER: "If it marks a missing value, name it in `not_rated`; `decimal` sets the decimal mark.",
    _NOT_A_TIME: "Write times like 2024-01-31 09:30, or set `date_order`, or set `columns` to `timestamp=` for none.",
}


class RowReader:
    """Works on frames with `skip`, the reason to leave a row out, and `fault`, what makes it unreadable."""

    def __init__(
        self, grid: Grid, columns: Columns, options: ReadOptions, conventions: Conventions, scale: Scale | None
    ) -> None:
        self.tally = Tally()
        self.written_out: dict[str, None] = {}  # the attributes that `as_written` has added
        self._grid, self._columns, self._options = grid, columns, options
        self._conventions, self._scale = conventions, scale
        self._attribute_marks = {} if options.wide else attribute_marks(grid, columns, options)
        self._numbered = 0
        self._previous: pl.DataFrame | None = None

    def read(self, frame: pl.DataFrame) -> pl.DataFrame:
        self._check_lengths(frame)
        frame = frame.with_columns(culprit=_NO_TEXT)
        if self._options.table != "interactions":
            frame = self._with_id(frame, "id", "item" if self._options.table == "items" else "user")
            frame = _skip(frame, pl.col("id").is_null(), "no id")
            return self._drop_rejected(self._check_ids(frame, "id")).select("id", extra=_encoded(self._attributes()))
        frame = self._with_id(frame, "user", "user").with_columns(when=self._cell("timestamp"))
        frame = self._unpivoted(frame) if self._options.wide else self._as_lines(frame)
        frame = _skip(frame, pl.col("user").is_null(), "no customer")
        frame = _skip(frame, pl.col("item").is_null(), "no item")
        frame = self._with_time(self._with_value(self._check_ids(frame, "user", "item")))
        frame = self._drop_rejected(frame)
        if self._options.wide:
            return frame.select("user", "item", "value", "timestamp", extra=_NO_TEXT)
        typed, extras = self._receipt(frame)
        return frame.select("user", "item", "value", "timestamp", *typed, extra=_encoded(extras))

    def _receipt(self, frame: pl.DataFrame) -> tuple[list[pl.Series], dict[str, pl.Expr]]:
        """A line's typed columns, and its attributes."""
        typed, extras = [], self._attributes()
        for role in (role for role in RECEIPT_COLUMNS if role in extras):
            text = frame.select(extras.pop(role).alias(role)).to_series()
            if role not in MONEY:
                typed.append(text)
                continue
            is_plain = text.cast(pl.Float64, strict=False).null_count() == text.null_count()
            bare = text if is_plain else without_currency(text)
            typed.append(numbers := self._conventions.money(bare, frame["line"]).alias(role))
            if (has_more := (bare != text) | (numbers.is_null() & ~text.is_in(_NOTHING))).any():
                extras[as_written(role)] = pl.when(has_more).then(text)
                self.written_out[as_written(role)] = None
        return typed, extras

    def _cell(self, role: Role) -> pl.Expr:
        return cell(self._columns.roles[role]) if role in self._columns.roles else _NO_TEXT

    def _check_lengths(self, frame: pl.DataFrame) -> None:
        for at, name in enumerate(self._columns.names):
            text = frame[str(at)]
            if (text.str.len_bytes() > MAX_FIELD_LENGTH).any():
                for line in frame["line"].filter(text.str.len_chars() > MAX_FIELD_LENGTH):
                    raise TooLarge(
                        f"On {self._grid.unit} {line}, {name[:60]!r} is longer than {MAX_FIELD_LENGTH:,} characters. "
                        "Shorten it or remove the column."
                    )

    def _with_id(self, frame: pl.DataFrame, name: str, role: Role) -> pl.DataFrame:
        if role not in self._columns.roles:
            is_row = frame["skip"].is_null()
            numbers = is_row.cum_sum().cast(pl.Int64) + self._numbered
            self._numbered += int(is_row.sum())
            return frame.with_columns(numbers.cast(pl.String).alias(name))
        ids, seen = self._cell(role), self._columns.values(self._columns.roles[role])
        seen = seen.filter(~seen.is_in(_NOTHING))
        # Among numeric ids, NA or NULL means missing. Among text ids it could be a real one.
        if self._grid.hand_edited and seen.str.contains(r"^\d+(\.0)?$").sum() >= 0.9 * seen.len():
            ids = pl.when(~ids.is_in(_NOTHING)).then(ids)
        return frame.with_columns(ids.alias(name))

    def _as_lines(self, frame: pl.DataFrame) -> pl.DataFrame:
        value = self._cell("rating" if self._columns.kind == "ratings" else "quantity")
        frame = self._with_id(frame, "item", "item").with_columns(text=value)
        if not (self._grid.hand_edited and "order" in self._columns.roles):
            return frame
        # An order's later lines may leave its customer and time blank.
        own = frame.select("user", "when", order=self._cell("order"))
        lines = own if self._previous is None else pl.concat([self._previous, own])
        order = pl.col("order")
        continues = (order == order.shift()).fill_null(False)
        for name in ("user", "when"):
            source = pl.when(~continues | pl.col(name).is_not_null()).then(pl.int_range(pl.len())).forward_fill()
            lines = lines.with_columns(pl.col(name).gather(source))
        self._previous = lines.tail(1)
        return frame.with_columns(lines.tail(frame.height).drop("order"))

    def _unpivoted(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return a row for each cell of a wide sheet. A line that is skipped or unreadable as a whole stays one row."""
        items = {str(at): item for item, at in self._columns.extras.items()}
        kept = ["line", "fault", "skip", "culprit", "user", "when"]
        cells = frame.unpivot(list(items), index=kept, variable_name="item", value_name="text")
        cells = cells.filter(_is_kept() | (pl.col("item") == next(iter(items))))
        return cells.with_columns(pl.col("item").replace_strict(items)).sort("line", maintain_order=True)

    def _check_ids(self, frame: pl.DataFrame, *names: str) -> pl.DataFrame:
        for name in names:
            frame = _fault(frame, pl.col(name).str.len_chars() > MAX_ID_LENGTH, _LONG_ID, name)
            if self._grid.hand_edited and frame[name].str.contains("+", literal=True).any():
                frame = _fault(frame, pl.col(name).str.contains(r"^\d[.,]\d+[eE]\+\d+$"), _ROUNDED_ID, name)
        return frame

    def _with_value(self, frame: pl.DataFrame) -> pl.DataFrame:
        text, value, ratings = pl.col("text"), pl.col("value"), self._columns.kind == "ratings"
        absent = "no rating" if ratings else "no quantity"
        if ratings or self._options.wide:
            frame = _skip(frame, text.is_null(), absent)
        elif self._grid.form == "xlsx" and "quantity" in self._columns.roles:  # error cells arrive empty
            frame = _fault(frame, text.is_null(), "a quantity that is empty or a formula error", "text")
        if marker := self._options.not_rated:
            frame = _skip(frame, text.str.to_lowercase() == marker.strip().lower(), absent)
        numbers = self._conventions.numbers(_where_kept(frame, text), frame["line"])
        frame = frame.with_columns(value=numbers)
        if marker and (number := to_numbers(pl.Series([marker]), None)[0]) is not None:
            frame = _skip(frame, value == number, absent)
        if self._options.wide and not ratings:
            frame = _skip(frame, value == 0, absent)
        unusable = text.is_not_null() & (value.abs() > _LARGEST_VALUE).fill_null(True)
        frame = _fault(frame, unusable, _NOT_A_NUMBER, "text")
        if ratings and self._scale:
            reason = f"{_OFF_SCALE} of {self._scale[0]:g} to {self._scale[1]:g}"
            frame = _fault(frame, ~value.is_between(*self._scale), reason, "text")
        return frame.with_columns(value.fill_null(1.0))

    def _with_time(self, frame: pl.DataFrame) -> pl.DataFrame:
        if "timestamp" not in self._columns.roles:
            return frame.with_columns(timestamp=pl.lit(None, TIME))
        text = _where_kept(frame, pl.when(~pl.col("when").is_in(_NO_TIME)).then("when"))
        times = self._conventions.times(text, frame["line"])
        frame = frame.with_columns(timestamp=times)
        return _fault(frame, pl.lit(text.is_not_null() & times.is_null()), _NOT_A_TIME, "when")

    def _attributes(self) -> dict[str, pl.Expr]:
        return {name: self._attribute(at) for name, at in self._columns.extras.items()}

    def _attribute(self, at: int) -> pl.Expr:
        if (decimal := self._attribute_marks.get(at)) is None:
            return cell(at)
        return cell(at).map_batches(lambda text: normalised(text, decimal), return_dtype=pl.String).fill_null(cell(at))

    def _drop_rejected(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Count the rows left out and return the rest. Unreadable rows raise, unless `skip_unreadable` is set."""
        self.tally.rows += frame.height
        if frame["skip"].null_count() == frame["fault"].null_count() == frame.height:
            return frame
        unreadable = frame.filter(pl.col("skip").is_null() & pl.col("fault").is_not_null())
        if unreadable.height and not self._options.skip_unreadable:
            raise BadInput(self._error_message(unreadable))
        left_out = frame.select("line", reason=pl.coalesce("skip", "fault")).drop_nulls()
        for (reason,), rows in left_out.group_by("reason", maintain_order=True):
            self.tally.skip(str(reason), rows.height, rows["line"].head(EXAMPLES).to_list())
        return frame.filter(_is_kept())

    def _error_message(self, unreadable: pl.DataFrame) -> str:
        shown = unreadable.head(EXAMPLES).select("line", "fault", "culprit").rows()
        problems = [
            f"{self._grid.unit} {line}: " + (f"{culprit[:60]!r} is {fault}" if culprit else fault)
            for line, fault, culprit in shown
        ]
        more = f"; and at least {unreadable.height - len(shown):,} more" if unreadable.height > len(shown) else ""
        advice = [_ADVICE[fault] for fault in dict.fromkeys(fault for _, fault, _ in shown) if fault in _ADVICE]
        last_resort = "Mend these rows, or set `skip_unreadable` to leave them out."
        return " ".join([f"Unreadable: {'; '.join(problems)}{more}.", *advice, last_resort])


def _encoded(attributes: dict[str, pl.Expr]) -> pl.Expr:
    """The attributes as a JSON object, or null if all are empty."""
    if not attributes:
        return _NO_TEXT
    cells = [text.alias(f"extra {name}") for name, text in attributes.items()]
    encoded = pl.struct(cells).struct.rename_fields(list(attributes)).struct.json_encode()
    return pl.when(pl.any_horizontal(text.is_not_null() for text in cells)).then(encoded)


def _is_kept() -> pl.Expr:
    return pl.col("skip").is_null() & pl.col("fault").is_null()


def _where_kept(frame: pl.DataFrame, text: pl.Expr) -> pl.Series:
    return frame.select(pl.when(_is_kept()).then(text)).to_series()


def _skip(frame: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
    return frame.with_columns(skip=pl.when(_is_kept() & condition).then(pl.lit(reason)).otherwise("skip"))


def _fault(frame: pl.DataFrame, condition: pl.Expr, reason: str, column: str) -> pl.DataFrame:
    found = frame.select(_is_kept() & condition).to_series()
    if not found.any():
        return frame
    return frame.with_columns(
        fault=pl.when(found).then(pl.lit(reason)).otherwise("fault"),
        culprit=pl.when(found).then(column).otherwise("culprit"),
    )
