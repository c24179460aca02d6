"""What till lines tell about the catalogue: titles, prices, and which items are not merchandise."""

from decimal import ROUND_HALF_UP, Context, Decimal

import polars as pl

from app.services.datasets.merging import DAY

RECENT_DAYS = 90  # counted back from the item's own last sale
SALES = pl.Schema(
    {
        "item_key": pl.Int32(),
        "title": pl.String(),
        "price": pl.Float64(),
        "sign": pl.Int8(),  # of the quantity
        "lines": pl.Int64(),
        "measured": pl.Int64(),  # the lines whose quantity is a fraction, or in the thousands
        "last": pl.Int64(),  # the latest time, in milliseconds
    }
)
PENDING_ROWS, ROWS_AT_ONCE = 1_500_000, 600_000

# _CHARGES mark a fee when they end a title. _PERHAPS_CHARGES also occur in products. _QUALIFIERS may go with either.
_CHARGES = "postage shipping freight fee fees surcharge charges adjustment adjustments rounding gratuity vat "
_CHARGES += "versandkosten porto verzendkosten"
_PERHAPS_CHARGES = "carriage delivery handling packing charge commission discount manual sample samples refund "
_PERHAPS_CHARGES += "voucher coupon deposit donation tip tips tax debt misc miscellaneous"
_QUALIFIERS = "and next same day standard express extra additional free flat rate international domestic local "
_QUALIFIERS += "bank card payment service order sales staff gift cost costs adjust bad entry"
_WHOLE_NAMES = ["tip", "tips", "add a tip", "trinkgeld", "pourboire", "donation", "custom amount", "custom sale"]
_NOT_GOODS = "coupons fuel gas gasoline petrol diesel kiosk deposits services"  # in a category's name, like the charges
_CATEGORY_QUALIFIERS = "item items tran other store"

_ENOUGH_ITEMS = 20  # to say what the catalogue's ids look like
_ENOUGH_LINES = 10  # to call prices erratic


class Sales:
    """Sums up lines in `table`, whose size follows the catalogue and not the history.

    It has a row for each item, title, price and sign on each recent day, and one for all earlier days together.
    """

    def __init__(self) -> None:
        self._summed, self._pending = pl.DataFrame(schema=SALES), list[pl.DataFrame]()

    def add_lines(self, lines: pl.DataFrame) -> None:
        absent = {name: None for name in ("title", "price") if name not in lines.columns}
        value = pl.col("value")
        each = lines.with_columns(
            **absent, sign=value.sign(), lines=1, last="timestamp", measured=(value % 1 != 0) | (value >= 1000)
        )
        if "amount" in lines.columns:
            unit = pl.when(value > 0, ~pl.col("measured")).then(pl.col("amount") / value).round(2)
            each = each.with_columns(price=pl.coalesce("price", unit))
        self.add_table(each.select(list(SALES)).cast(SALES))

    def add_table(self, table: pl.DataFrame) -> None:
        self._pending.append(table)
        if sum(each.height for each in self._pending) > PENDING_ROWS:
            self._sum_up()

    @property
    def table(self) -> pl.DataFrame:
        if self._pending:
            self._sum_up()
        return self._summed

    def _sum_up(self) -> None:
        rows, self._pending = pl.concat([self._summed, *self._pending]), []
        shares = 1 + rows.height // ROWS_AT_ONCE  # grouping takes several times the rows' own memory
        self._summed = pl.concat(_summed(rows.filter(pl.col("item_key") % shares == share)) for share in range(shares))


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    day, stated = pl.col("last") // DAY, [name for name in ("title", "price") if rows[name].count()]
    # Rows that `infer_attributes` uses or ignores together. A day that is old among them is old for the item too.
    alike = (
        pl.col("item_key").cast(pl.Int64) * 8
        + _is_paid() * 4
        + pl.col("title").is_null() * 2
        + pl.col("price").is_null()
    )
    recent_day = pl.when(day < day.max().over(alike) - RECENT_DAYS).then(-(2**31)).otherwise(day)
    groups = rows.group_by("item_key", *stated, "sign", day=recent_day if stated else day.is_null())
    summed = groups.agg(pl.col("lines", "measured").sum(), pl.col("last").max())
    return pl.concat([rows.clear(), summed], how="diagonal").select(list(SALES))


def _is_paid() -> pl.Expr:
    return (pl.col("sign") > 0) & (pl.col("price") > 0).fill_null(True)


def infer_attributes(sales: pl.DataFrame) -> pl.DataFrame:
    """`item_key`, `title`, `price`: each the commonest recent value on the item's paid lines, as text, or null."""
    paid, day = sales.filter(_is_paid()), pl.col("last") // DAY
    found, latest = paid.select("item_key").unique(), day.max().over("item_key")
    for name in ("title", "price"):
        commonest = (
            paid.drop_nulls(name)
            .filter(latest.is_null() | (day >= latest - RECENT_DAYS))
            .group_by("item_key", name)
            .agg(pl.col("lines").sum(), pl.col("last").max())
            .sort("lines", "last", name, descending=[True, True, False], nulls_last=True)
            .unique("item_key", keep="first", maintain_order=True)
        )
        found = found.join(commonest.select("item_key", name), on="item_key", how="left")
    prices = found["price"]
    decimals = 0 if (prices == prices.round()).all() else 2
    written = {
        price: str(Decimal(repr(price)).quantize(Decimal(10) ** -decimals, ROUND_HALF_UP, Context(400)))
        for price in prices.drop_nulls().unique()
    }
    return found.with_columns(prices.replace_strict(written, default=None, return_dtype=pl.String)).sort("item_key")


def find_non_merchandise(sales: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """Those `items` (`item_key`, `id`, `title`, `category`) that are probably postage or fees, with a `reason`.

    A name that can only mean a charge is enough. Otherwise two signs are needed, since real products can show one.
    """
    items = items.join(_signs_in(sales), on="item_key")
    words = pl.coalesce("title", "line_title", "id").str.to_lowercase().str.extract_all(r"\p{L}+")
    charges, perhaps, qualifiers = _CHARGES.split(), _PERHAPS_CHARGES.split(), _QUALIFIERS.split()

    def count(listed: list[str], among: pl.Expr = words) -> pl.Expr:
        return among.list.eval(pl.element().is_in(listed)).list.sum()

    category = pl.col("category").str.to_lowercase().str.extract_all(r"\p{L}+")
    not_goods = charges + perhaps + _NOT_GOODS.split()
    only_those = count(not_goods + qualifiers + _CATEGORY_QUALIFIERS.split(), category) == category.list.len()

    nothing_else = (count(charges + perhaps) > 0) & (count(charges + perhaps + qualifiers) == words.list.len())
    is_book = words.list.last() == "manual"  # Service Manual, but not Manual Discount
    is_till_key = words.list.join(" ").is_in(_WHOLE_NAMES)
    certain = is_till_key | nothing_else & ((count(charges) > 0) | (words.list.len() > 1)) & ~is_book
    erratic = pl.col("erratic")
    signs = {
        "named like a charge or an adjustment": is_till_key | nothing_else | words.list.last().is_in(charges),
        "its id is unlike the catalogue's": _odd_id(),
        "its price varies erratically": erratic & (erratic.mean() < 0.2),
        "only ever credited, never sold": pl.col("only_credited"),
        "sold for next to nothing": pl.col("token_price") & ~pl.col("measured"),
        "its category is not one of goods": only_those & (count(not_goods, category) > 0),
        "measured out, not counted": pl.col("measured"),
    }
    reasons = [pl.when(sign).then(pl.lit(reason)) for reason, sign in signs.items()]
    return (
        items.with_columns(reasons=pl.concat_list(reasons).list.drop_nulls())
        .filter(certain | (pl.col("reasons").list.len() > 1))
        .select("item_key", "id", "title", reason=pl.col("reasons").list.join("; "))
        .sort("id")
    )


def _signs_in(sales: pl.DataFrame) -> pl.DataFrame:
    price, count = pl.col("price"), pl.col("lines")
    credit = (pl.col("sign") < 0) | (price < 0).fill_null(False)
    by_price = sales.group_by("item_key", price.abs(), credit=credit).agg(pl.col("lines", "measured").sum())
    prices, priced_lines = price.filter(price > 0), count.filter(price > 0).sum()
    # Goods have a few list prices, however often they sell. A charge is worked out anew for each order.
    often_changed = (priced_lines >= _ENOUGH_LINES) & (prices.n_unique() >= 0.3 * priced_lines)
    erratic = often_changed & (prices.quantile(0.9) > 8 * prices.quantile(0.1))
    signs = by_price.group_by("item_key").agg(
        erratic=erratic.fill_null(False),
        only_credited=pl.col("credit").all() & (count.sum() >= 3),
        measured=pl.col("measured").sum() > count.sum() / 2,
        token_price=(prices.max() < 0.01).fill_null(False),
    )
    # An item that was never paid for has no inferred title, but its credit lines still name it.
    credited = sales.filter(pl.col("sign") < 0).drop_nulls("title").group_by("item_key", "title").agg(count.sum())
    named = credited.sort("lines", "title", descending=[True, False]).unique("item_key", keep="first")
    return signs.join(named.select("item_key", line_title="title"), on="item_key", how="left")


def _odd_id() -> pl.Expr:
    """Whether the id is a word or a short code, in a catalogue where nearly every id holds a serial number."""
    serial = pl.col("id").str.count_matches(r"\d") >= 3
    return ~serial & (serial.mean() >= 0.9) & (pl.len() >= _ENOUGH_ITEMS) & pl.col("id").str.contains(r"\p{L}")
