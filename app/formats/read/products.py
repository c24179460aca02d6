"""A table of items as a shop exports it: variants below their products, sale prices, and what is not on sale."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from app.formats.read.columns import NO_TEXT, Columns
from app.formats.read.grid import Chunk, cell
from app.formats.read.headings import patterns_for, reads_as
from app.formats.read.options import DateOrder, Role
from app.formats.read.times import to_times
from app.formats.read.values import NO, YES, parse_numbers

HIDDEN = "hidden"  # the attribute that keeps an item off every flyer
_SHOWN = "(product|item|post|listing)?(status|state)|(is)?(published|active|enabled|visible)|publishedononlinestore|"
_SHOWN += "visibilityincatalog|productonline"
_NOT_SHOWN = "(is)?(hidden|archived|draft|deleted|discontinued|disabled)"
_OFF = [*NO, "-1", "2", "draft", "archived", "hidden", "private", "unlisted", "unpublished", "pending", "trash"]
_OFF += ["deleted", "disabled", "inactive", "discontinued"]
_SALE_DAY = "(date)?(sale|special)(price)?({})(date)?"
_INHERITED: tuple[Role, ...] = ("title", "category", "image")


class Products:
    def __init__(self, columns: Columns) -> None:
        self._columns, self._export = columns, columns.export
        self._shown = [at for at in columns.free(_SHOWN) if not self._has_codes(at)]
        self._not_shown = columns.free(_NOT_SHOWN)
        self._children = columns.named([self._export.children])

    def completed(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Rows that depend on each other come as one chunk, with the column `hidden`."""
        related = "parent" in self._columns.roles or self._children
        if not (related or self._shown or self._not_shown):
            yield from chunks
            return
        rows = pl.concat(frame for frame, _ in chunks)
        off = [cell(at).str.to_lowercase().is_in(_OFF) for at in self._shown]
        off += [cell(at).str.to_lowercase().is_in(YES) for at in self._not_shown]
        rows = rows.with_columns(hidden=pl.any_horizontal(False, *off).fill_null(False))
        yield (self._inherited(rows) if related else rows), 1.0

    def _has_codes(self, at: int) -> bool:
        """A status that is a number means what the shop wants it to."""
        return (
            reads_as(self._columns.names[at], ".*(status|state)")
            and self._columns.values(at).str.contains(r"^-?\d").any()
        )

    def _inherited(self, rows: pl.DataFrame) -> pl.DataFrame:
        columns = self._columns
        own = [columns.cell("title"), columns.cell("price"), *map(cell, columns.named(self._export.variant))]
        parent = self._parents(rows)
        is_picture = (
            pl.all_horizontal(each.is_null() for each in own) & parent.is_not_null() & bool(self._export.variant)
        )
        filled = [at for role in _INHERITED for at in self._sources(role)] + columns.free("brand|vendor|tags")
        taken = {at: cell(at).fill_null(cell(at).gather(parent)) for at in filled}
        shared = columns.named(self._export.shared)
        taken = {at: each for at, each in taken.items() if not (self._export.variant and at in self._sources("image"))}
        taken |= {at: cell(at).gather(parent).fill_null(cell(at)) for at in shared}
        return rows.with_columns(
            *taken.values(),
            hidden=pl.col("hidden") | pl.col("hidden").gather(parent).fill_null(False),
            skip=pl.coalesce("skip", pl.when(is_picture).then(pl.lit("another picture of a product"))),
        )

    def _parents(self, rows: pl.DataFrame) -> pl.Series:
        """For each row, the index of its product's row: the first that has the id which it names."""
        columns, index = self._columns, pl.int_range(pl.len())
        if self._children:
            wanted, names = cell(columns.named(["sku"])[0]), cell(self._children[0]).str.extract_all("sku=[^,|]+")
            keys = (
                rows.select(name=names, index=index)
                .explode("name")
                .with_columns(pl.col("name").str.strip_prefix("sku="))
            )
        else:
            wanted, is_id = columns.cell("parent").str.strip_prefix("id:"), patterns_for("items")["item"][0]
            ids = [at for at, name in enumerate(columns.names) if reads_as(name, is_id)]
            ids = [columns.roles["parent"]] if self._export.variant else ids
            keys = pl.concat(rows.select(name=each, index=index) for each in [*map(cell, ids)] or [NO_TEXT])
        keys = keys.drop_nulls().unique("name", keep="first")
        return rows.select(name=wanted).join(keys, on="name", how="left", maintain_order="left")["index"]

    def _sources(self, role: Role) -> list[int]:
        if role not in self._columns.roles:
            return []
        listed = self._columns.named(self._export.roles.get(role, []) if role != "title" else [])
        return listed if self._columns.roles[role] in listed else [self._columns.roles[role]]

    def attributes(self, rows: pl.DataFrame, given: dict[str, pl.Expr], order: DateOrder | None) -> dict[str, pl.Expr]:
        """The attributes as they are stored, from those that the cells give."""
        found = dict(given)
        for role in {"category", "image"} & set(self._columns.roles):
            first = pl.coalesce(map(cell, self._sources(role)))  # type: ignore[arg-type]
            found[role] = _as_list(first, role) if self._export.lists else first
        if self._shown or self._not_shown:
            found[HIDDEN] = pl.when(HIDDEN).then(pl.lit("yes")).otherwise(pl.lit("no"))
        sale = found.pop("sale_price", None)
        return found | self._prices(rows, sale, given, order)

    def _prices(
        self, rows: pl.DataFrame, sale: pl.Expr | None, given: dict[str, pl.Expr], order: DateOrder | None
    ) -> dict[str, pl.Expr]:
        """A column for sale prices or was-prices says of every item whether it is reduced, even if it is empty."""
        patterns = patterns_for("items")
        if sale is None and "was_price" not in given:
            is_named = self._columns.free(f"{patterns['sale_price'][0]}|(variant)?({patterns['was_price'][0]})")
            return {"was_price": NO_TEXT} if is_named and "price" in given else {}
        regular, was = given.get("price", NO_TEXT), given.get("was_price", NO_TEXT)
        sale = NO_TEXT if sale is None else sale
        holds = (
            sale.is_not_null()
            & (_number(sale) > 0).fill_null(True)
            & (_number(sale) < _number(regular)).fill_null(True)
        )
        price = pl.when(holds & self._is_sale_day(rows, order)).then(sale).otherwise(regular)
        higher = [
            pl.when((_number(each) > _number(price)).fill_null(each != price) | price.is_null()).then(each)
            for each in (regular, was)
        ]
        has_price = "price" in given or "sale_price" in given
        return ({"price": price} if has_price else {}) | {"was_price": pl.coalesce(higher)}

    def _is_sale_day(self, rows: pl.DataFrame, order: DateOrder | None) -> pl.Expr:
        today, holds = date.today(), pl.lit(True)
        for words, compare in (("starts?|from", pl.Series.le), ("ends?|to|until", pl.Series.ge)):
            for at in self._columns.free(_SALE_DAY.format(words)):
                days = to_times(rows[str(at)], order or "month-first", "spreadsheet").dt.date()
                holds &= compare(days, today).fill_null(True)
        return holds


def _number(text: pl.Expr) -> pl.Expr:
    return text.map_batches(parse_numbers, return_dtype=pl.Float64)


def _as_list(text: pl.Expr, role: str) -> pl.Expr:
    parts = (
        text.str.replace_all(r"\,", "\x1f", literal=True).str.replace_all(r"\s*,\s*", "|").str.replace_all("\x1f", ",")
    )
    return parts.str.split("|").list.first() if role == "image" else parts
