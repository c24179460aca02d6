"""Turns chunks of cells into batches, and accounts for every row that it leaves out."""

import polars as pl

from app.errors import BadInput, TooLarge
from app.formats.read.columns import NO_TEXT, Columns
from app.formats.read.conventions import Conventions, attribute_marks
from app.formats.read.grid import TOO_FEW_CELLS, TOO_MANY_CELLS, Grid, cell
from app.formats.read.matching import Match, id_of
from app.formats.read.numbers import normalised
from app.formats.read.options import MAX_FIELD_LENGTH, MAX_ID_LENGTH, ReadOptions, Role
from app.formats.read.products import HIDDEN, Products
from app.formats.read.report import EXAMPLES, Tally
from app.formats.read.roles import id_role
from app.formats.read.values import NOTHING, number_in, without_currency

_LONG_ID = f"an id of more than {MAX_ID_LENGTH} characters"
_ROUNDED_ID = "an id that a spreadsheet has rounded"
NOT_A_NUMBER = "not a usable number"
NOT_A_TIME = "not a time"
_ADVICE = {
    TOO_MANY_CELLS: "Put quotes around cells that hold the separator.",
    TOO_FEW_CELLS: "Give every row all its separators, and check that the file is not cut short.",
    _ROUNDED_ID: "Export the ids again, formatted as text.",
    NOT_A_NUMBER: "If it marks a missing value, name it in `not_rated`; `decimal` sets the decimal mark.",
    NOT_A_TIME: "Write times like 2024-01-31 09:30, or set `date_order`, or set `columns` to `timestamp=` for none.",
}


class RowReader:
    """Works on frames with `skip`, the reason to leave a row out, and `fault`, what makes it unreadable."""

    def __init__(self, grid: Grid, columns: Columns, options: ReadOptions) -> None:
        self.tally = Tally()
        self.attribute_names = dict.fromkeys(columns.extras)
        self._grid, self._columns, self._options = grid, columns, options
        self._attribute_marks = {} if options.wide else attribute_marks(grid, columns, options)

    def _begin(self, frame: pl.DataFrame) -> pl.DataFrame:
        self._check_lengths(frame)
        for heading, reason in self._columns.export.skip.items():
            for at in self._columns.named([heading]):
                frame = skip(frame, ~cell(at).is_in(NOTHING), reason)
        return frame.with_columns(culprit=NO_TEXT)

    def _check_lengths(self, frame: pl.DataFrame) -> None:
        for at, name in enumerate(self._columns.names):
            text = frame[str(at)]
            if (text.str.len_bytes() > MAX_FIELD_LENGTH).any():
                for line in frame["line"].filter(text.str.len_chars() > MAX_FIELD_LENGTH):
                    raise TooLarge(
                        f"On {self._grid.unit} {line}, {name[:60]!r} is longer than {MAX_FIELD_LENGTH:,} characters. "
                        "Shorten it or remove the column."
                    )

    def _ids(self, role: Role) -> pl.Expr:
        ids, seen = self._columns.cell(role), self._columns.values(self._columns.roles[role])
        seen = seen.filter(~seen.is_in(NOTHING))
        # Among numeric ids, NA or NULL means missing. Among text ids it could be a real one.
        if self._grid.hand_edited and seen.str.contains(r"^\d+(\.0)?$").sum() >= 0.9 * seen.len():
            ids = pl.when(~ids.is_in(NOTHING)).then(ids)
        return id_of(self._columns, self._columns.roles[role], ids) if role == "item" else ids

    def _check_ids(self, frame: pl.DataFrame, *names: str) -> pl.DataFrame:
        for name in names:
            frame = fault(frame, pl.col(name).str.len_chars() > MAX_ID_LENGTH, _LONG_ID, name)
            if self._grid.hand_edited and frame[name].str.contains("+", literal=True).any():
                frame = fault(frame, pl.col(name).str.contains(r"^\d[.,]\d+[eE]\+\d+$"), _ROUNDED_ID, name)
        return frame

    def _attributes(self) -> dict[str, pl.Expr]:
        found = {name: self._attribute(at) for name, at in self._columns.extras.items()}
        return found | ({"title": self._columns.title()} if "title" in self._columns.roles else {})

    def _attribute(self, at: int) -> pl.Expr:
        if (decimal := self._attribute_marks.get(at)) is None:
            return cell(at)
        return (
            cell(at)
            .map_batches(lambda text: normalised(without_currency(text), decimal), return_dtype=pl.String)
            .fill_null(cell(at))
        )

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
        return frame.filter(is_kept())

    def _error_message(self, unreadable: pl.DataFrame) -> str:
        shown = unreadable.head(EXAMPLES).select("line", "fault", "culprit").rows()
        problems = [
            f"{self._grid.unit} {line}: " + (f"{culprit[:60]!r} is {problem}" if culprit else problem)
            for line, problem, culprit in shown
        ]
        more = f"; and at least {unreadable.height - len(shown):,} more" if unreadable.height > len(shown) else ""
        advice = [_ADVICE[each] for each in dict.fromkeys(each for _, each, _ in shown) if each in _ADVICE]
        last_resort = "Mend these rows, or set `skip_unreadable` to leave them out."
        return " ".join([f"Unreadable: {'; '.join(problems)}{more}.", *advice, last_resort])


class AttributeReader(RowReader):
    def __init__(
        self,
        grid: Grid,
        columns: Columns,
        options: ReadOptions,
        products: Products | None,
        match: Match,
        conventions: Conventions,
    ) -> None:
        super().__init__(grid, columns, options)
        self._products, self._match, self._conventions, self._numbered = products, match, conventions, 0

    def read(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame, id = self._with_id(self._begin(frame)), pl.col("id")
        frame = self._check_ids(skip(frame, id.is_null(), "no id"), "id")
        if HIDDEN in frame:
            is_shown = (is_kept() & ~pl.col(HIDDEN)).any().over(id)
            frame = skip(frame, pl.col(HIDDEN) & is_shown, "hidden copy of an item")
        frame = self._drop_rejected(self._as_offers(frame) if self._options.table == "offers" else frame)
        attributes = self._attributes()
        if self._products:
            attributes = self._products.attributes(frame, attributes, self._options.date_order)
        self.attribute_names = dict.fromkeys(attributes)
        return frame.with_columns(extra=encoded(attributes)).select("id", "extra")

    def _as_offers(self, frame: pl.DataFrame) -> pl.DataFrame:
        """With their days as ISO dates."""
        columns = self._columns
        frame = skip(frame, columns.cell("price").is_null() & columns.cell("sale_price").is_null(), "no price")
        price, was = (self._number(role) for role in ("price", "was_price"))
        frame = fault(frame, price <= 0, "an offer whose price is not above zero", "id")
        frame = fault(frame, was.is_between(0, price, closed="none"), "an offer above its was-price", "id")
        for at in (str(at) for role, at in columns.roles.items() if role in ("starts", "ends")):
            text = frame.select(pl.when(is_kept(), ~pl.col(at).is_in(NOTHING)).then(at)).to_series()
            days = self._conventions.days(text, frame["line"]).cast(pl.String)
            frame = fault(frame, pl.lit(text.is_not_null() & days.is_null()), "not a date", at).with_columns(
                days.alias(at)
            )
        return fault(frame, columns.cell("ends") < columns.cell("starts"), "an offer that ends before it starts", "id")

    def _number(self, role: Role) -> pl.Expr:
        return number_in(self._attribute(self._columns.roles[role]) if role in self._columns.roles else NO_TEXT)

    def _with_id(self, frame: pl.DataFrame) -> pl.DataFrame:
        role = id_role(self._options.table)
        if role in self._columns.roles:
            return frame.with_columns(id=self._ids(role).replace(self._match.by_title))
        is_row = frame["skip"].is_null()
        numbers = is_row.cum_sum().cast(pl.Int64) + self._numbered
        self._numbered += int(is_row.sum())
        return frame.with_columns(id=numbers.cast(pl.String))


def encoded(attributes: dict[str, pl.Expr]) -> pl.Expr:
    """The attributes as a JSON object, or null if all are empty."""
    if not attributes:
        return NO_TEXT
    cells = [text.alias(f"extra {name}") for name, text in attributes.items()]
    encoded = pl.struct(cells).struct.rename_fields(list(attributes)).struct.json_encode()
    return pl.when(pl.any_horizontal(text.is_not_null() for text in cells)).then(encoded)


def is_kept() -> pl.Expr:
    return pl.col("skip").is_null() & pl.col("fault").is_null()


def skip(frame: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
    return frame.with_columns(skip=pl.when(is_kept() & condition).then(pl.lit(reason)).otherwise("skip"))


def fault(frame: pl.DataFrame, condition: pl.Expr, reason: str, column: str) -> pl.DataFrame:
    found = frame.select(is_kept() & condition).to_series()
    if not found.any():
        return frame
    return frame.with_columns(
        fault=pl.when(found).then(pl.lit(reason)).otherwise("fault"),
        culprit=pl.when(found).then(column).otherwise("culprit"),
    )
