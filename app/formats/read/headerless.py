"""Column names for files without a header, in MovieLens' layouts and equally simple ones."""

import polars as pl

from app.engine.types import Kind
from app.errors import BadInput
from app.formats.read.columns import Columns
from app.formats.read.destination import StoredIds
from app.formats.read.numbers import to_numbers
from app.formats.read.options import Ambiguous, ReadOptions

_MOVIELENS = {
    ("items", 3): ["item", "title", "category"],
    ("users", 5): ["user", "gender", "age", "occupation", "zip"],
}


def usual_names(cells: pl.DataFrame, separator: str | None, options: ReadOptions, kind: Kind | None) -> list[str]:
    if options.table == "interactions":
        if 2 <= cells.width <= 4:
            return _interaction_names(cells, separator, kind)
        example = "user,item,rating,timestamp"
    else:
        id_name = options.table.removesuffix("s")
        if cells.width == 1:
            return [id_name]
        if separator == "::" and (options.table, cells.width) in _MOVIELENS:
            return _MOVIELENS[options.table, cells.width]
        example = "item,title,price" if options.table == "items" else "user,age,city"
    raise BadInput(
        f"The file has {cells.width} column(s) and no header; its first row starts {_first_row(cells)}. "
        f"Name the columns in `names`, such as `{example}`, or set `header_rows` or `separator` if they were missed."
    )


def _interaction_names(cells: pl.DataFrame, separator: str | None, kind: Kind | None) -> list[str]:
    if cells.width == 2:
        return ["user", "item"]
    values = to_numbers(cells.to_series(2), "." if separator in (",", "::") else None).drop_nulls()
    small = not values.is_empty() and (values.abs() <= 100).mean() > 0.5  # type: ignore[operator]
    # Most till lines are for one unit; most ratings are not the lowest.
    like_ratings = small and values.is_between(0, 10).all() and 2 * (values == 1).sum() < values.len()
    movielens = separator == "::" or (separator == "\t" and cells.width == 4 and like_ratings)
    time = ["timestamp"] * (cells.width - 3)
    if small and (kind == "ratings" or (kind is None and (movielens or like_ratings))):
        return ["user", "item", "rating", *time]
    if small and kind == "purchases" and not movielens:
        return ["user", "item", "quantity", *time]
    value_names = {"ratings": ["rating"], "purchases": ["quantity"], None: ["rating", "quantity"]}[kind]
    choices = [",".join(["user", "item", name, *time]) for name in value_names]
    if not small:
        choices += [",".join(["user", "item", "timestamp", *[name] * len(time)]) for name in value_names]
    doubt = "it looks like MovieLens ratings, not purchases" if small and kind else "its third column is unclear"
    problem = f"The file has no header and {doubt}; its first row is {_first_row(cells)}."
    raise Ambiguous(problem, "names", list(dict.fromkeys(choices)))


def check_order_of_ids(columns: Columns, stored: StoredIds) -> None:
    """Some files give the item first. Read the usual way, nearly every item would then have only one customer."""
    users, items = (columns.values(at).unique().to_list() for at in (0, 1))
    as_read = stored.count_known("user", users) + stored.count_known("item", items)
    swapped = stored.count_known("item", users) + stored.count_known("user", items)
    pairs = next(columns.scan()).select("0", "1").drop_nulls().unique()
    customers = pairs.group_by("1").len()["len"]
    is_lopsided = 1 < pairs["0"].n_unique() <= len(customers) / 3 and (customers == 1).sum() > 0.75 * len(customers)
    if swapped > as_read or (is_lopsided and as_read == 0):
        choices = [",".join([*ids, *columns.names[2:]]) for ids in (("item", "user"), ("user", "item"))]
        problem = (
            f"The file has no header, and seems to give the item before the customer: {_first_row(columns.sample)}."
        )
        raise Ambiguous(problem, "names", choices)


def _first_row(cells: pl.DataFrame) -> str:
    return ", ".join(repr((value or "")[:40]) for value in cells.row(0)[:5])
