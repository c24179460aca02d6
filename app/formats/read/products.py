"""A table of items as a shop exports it: variants below their products, sale prices, and what is not on sale."""

from collections.abc import Iterator
from datetime import date

import polars as pl

from app.formats.read.columns import NO_TEXT, Columns
from app.formats.read.grid import Chunk, cell
from app.formats.read.headings import key, patterns_for, reads_as
from app.formats.read.options import DateOrder, Role
from app.formats.read.stock import SOLD_OUT, is_sold_out
from app.formats.read.times import to_times
from app.formats.read.values import NO, NOTHING, YES, number_in

HIDDEN = "hidden"  # the attribute that keeps an item off every flyer
PRODUCT = "product"  # the attribute that the variants of one product share
_SHOWN = "(product|item|post|listing)?(status|state)|(is)?(published|active|enabled|visible)|publishedononlinestore|"
_SHOWN += "visibilityincatalog|productonline|sellable"
_NOT_SHOWN = "(is)?(hidden|archived|draft|deleted|discontinued|disabled)"
_OFF = [*NO, "-1", "2", "draft", "archived", "hidden", "private", "unlisted", "unpublished", "pending", "trash"]
_OFF += ["deleted", "disabled", "inactive", "discontinued"]
_NO_DAY = pl.lit(None, pl.Date)
_SALE_DAY = "(date)?(sale|special)(price)?({})(date)?"
_NO_PRICE = [*NOTHING, "variable", "Variable"]  # the last is keyed in at the till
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
        id = rows.with_columns(id=pl.coalesce(columns.cell("item"), columns.cell("title")))["id"]
        is_parent = pl.int_range(pl.len()).is_in(parent.implode())
        return rows.with_columns(
            *taken.values(),
            product=pl.coalesce(id.gather(parent), columns.cell("parent"), pl.when(is_parent).then(id)),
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
            found[role] = pl.coalesce(self._listed(at, role) for at in self._sources(role))  # type: ignore[arg-type]
        if "category" in self._columns.roles:
            found["category"] = _by_level(found["category"], self._export.levels)
        if self._shown or self._not_shown:
            found[HIDDEN] = _yes_or_no(pl.col(HIDDEN))
        if (sold_out := is_sold_out(self._columns)) is not None:
            found[SOLD_OUT] = _yes_or_no(sold_out)
        if (self._export.variant or PRODUCT in rows) and PRODUCT not in map(key, given):
            handle = pl.coalesce(self._columns.cell("parent"), self._columns.cell("title"))
            product = handle if self._export.variant else pl.col(PRODUCT)
            found[PRODUCT] = product.str.replace_all("|", "/", literal=True)  # a bar would part several values
        if "price" in found:
            found["price"] = found["price"].replace(_NO_PRICE, None)
        sale = found.pop("sale_price", None)
        return found | self._prices(rows, sale, found, order)

    def _listed(self, at: int, role: str) -> pl.Expr:
        if at not in self._columns.named(self._export.lists):
            return cell(at)
        parts = cell(at).str.replace_many({r"\,": ",", ",": "|"})
        return parts.str.extract(r"^([^|]*)").str.strip_chars() if role == "image" else parts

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
            & (number_in(sale) > 0).fill_null(True)
            & (number_in(sale) < number_in(regular)).fill_null(True)
        )
        days, today = self._sale_days(rows, order), date.today()
        is_on = (days.get("sale_starts", _NO_DAY) <= today).fill_null(True) & (
            days.get("sale_ends", _NO_DAY) >= today
        ).fill_null(True)
        price = pl.when(holds & is_on).then(sale).otherwise(regular)
        higher = [
            pl.when((number_in(each) > number_in(price)).fill_null(each != price) | price.is_null()).then(each)
            for each in (regular, was)
        ]
        has_price = "price" in given or "sale_price" in self._columns.roles
        found = ({"price": price} if has_price else {}) | {"was_price": pl.coalesce(higher)}
        # An edition works the price out again, for its own days.
        dated = {"regular_price": regular, "sale_price": sale} | days if days else {}
        return found | {name: pl.when(holds).then(each.cast(pl.String)) for name, each in dated.items()}

    def _sale_days(self, rows: pl.DataFrame, order: DateOrder | None) -> dict[str, pl.Expr]:
        return {
            name: pl.lit(to_times(rows[str(at)], order or "month-first", "spreadsheet").dt.date())
            for name, words in (("sale_starts", "starts?|from"), ("sale_ends", "ends?|to|until"))
            for at in self._columns.free(_SALE_DAY.format(words))
        }


def _yes_or_no(holds: pl.Expr) -> pl.Expr:
    return pl.when(holds).then(pl.lit("yes")).otherwise(pl.lit("no"))


def _by_level(categories: pl.Expr, between: str) -> pl.Expr:
    """`Clothing > Hats` is `Hats|Clothing`: a rule can name either, and a flyer prints the first."""
    paths = categories.str.replace_all(between, "\x1f").str.split("|")
    each = paths.list.eval(pl.element().str.split("\x1f").list.reverse().explode().str.strip_chars())
    return each.list.filter(pl.element() != "").list.unique(maintain_order=True).list.join("|").replace("", None)
