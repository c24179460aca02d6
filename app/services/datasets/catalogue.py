"""What till lines tell about the catalogue: titles, prices, and which items are not merchandise.

`lines` has the columns `item_index`, `value` and `timestamp`, and may have `title` and `price` as text.
"""

import polars as pl

from app.formats.read.values import parse_numbers

RECENT = pl.duration(days=90)  # counted back from the item's own last sale

# _CHARGES mark a fee when they end a title. _PERHAPS_CHARGES also occur in products. _QUALIFIERS may go with either.
_CHARGES = "postage shipping freight fee fees surcharge charges adjustment adjustments rounding gratuity vat "
_CHARGES += "versandkosten porto verzendkosten"
_PERHAPS_CHARGES = "carriage delivery handling packing charge commission discount manual sample samples refund "
_PERHAPS_CHARGES += "voucher coupon deposit donation tip tax debt misc miscellaneous"
_QUALIFIERS = "and next same day standard express extra additional free flat rate international domestic local "
_QUALIFIERS += "bank card payment service order sales staff gift cost costs adjust bad entry"

_ENOUGH_ITEMS = 20  # to say what the catalogue's ids look like
_ENOUGH_LINES = 10  # to call prices erratic


def infer_attributes(lines: pl.DataFrame) -> pl.DataFrame:
    """`item_index`, `title`, `price`: each the commonest recent value on the item's paid lines, or null."""
    time = pl.col("timestamp")
    paid = _with_unit_price(lines).filter(pl.col("value") > 0, (pl.col("unit_price") > 0).fill_null(True))
    found = paid.select("item_index").unique()
    for name in ("title", "price"):
        if name not in lines.columns:
            found = found.with_columns(pl.lit(None, pl.String).alias(name))
            continue
        stated = paid.select("item_index", "timestamp", name).drop_nulls(name)
        latest = stated.group_by("item_index").agg(latest=time.max())
        commonest = (
            stated.join(latest, on="item_index")
            .filter(pl.col("latest").is_null() | (time >= pl.col("latest") - RECENT))
            .group_by("item_index", name)
            .agg(pl.len(), time.max())
            .with_columns(pl.col(name).cast(pl.String))
            .sort("len", "timestamp", name, descending=[True, True, False], nulls_last=True)
            .unique("item_index", keep="first", maintain_order=True)
        )
        found = found.join(commonest.select("item_index", name), on="item_index", how="left")
    return found.sort("item_index").collect(engine="streaming")


def find_non_merchandise(lines: pl.DataFrame, ids: pl.Series, titles: pl.Series) -> pl.DataFrame:
    """`item_index`, `reason` for probable postage, fees and adjustments. `ids` and `titles` are in index order.

    A name that can only mean a charge is enough. Otherwise two signs are needed, since real products can show one.
    """
    items = pl.DataFrame({"id": ids, "title": titles.cast(pl.String)}).with_row_index("item_index")
    items = items.cast({"item_index": lines.schema["item_index"]}).join(_sales(lines), on="item_index")
    words = pl.coalesce("title", "line_title", "id").str.to_lowercase().str.extract_all(r"\p{L}+")
    charges, perhaps, qualifiers = _CHARGES.split(), _PERHAPS_CHARGES.split(), _QUALIFIERS.split()

    def count(listed: list[str]) -> pl.Expr:
        return words.list.eval(pl.element().is_in(listed)).list.sum()

    nothing_else = (count(charges + perhaps) > 0) & (count(charges + perhaps + qualifiers) == words.list.len())
    is_book = words.list.last() == "manual"  # Service Manual, but not Manual Discount
    certain = nothing_else & ((count(charges) > 0) | (words.list.len() > 1)) & ~is_book
    erratic = pl.col("erratic")
    signs = {
        "named like a charge or an adjustment": nothing_else | words.list.last().is_in(charges),
        "its id is unlike the catalogue's": _odd_id(),
        "its price varies erratically": erratic & (erratic.mean() < 0.2),
        "only ever credited, never sold": pl.col("only_credited"),
        "sold for next to nothing": pl.col("token_price"),
    }
    reasons = [pl.when(sign).then(pl.lit(reason)) for reason, sign in signs.items()]
    return (
        items.with_columns(reasons=pl.concat_list(reasons).list.drop_nulls())
        .filter(certain | (pl.col("reasons").list.len() > 1))
        .select("item_index", reason=pl.col("reasons").list.join("; "))
        .sort("item_index")
    )


def _with_unit_price(lines: pl.DataFrame) -> pl.LazyFrame:
    """The lines with their price as a number; each distinct price is parsed once."""
    if "price" not in lines.columns:
        return lines.lazy().with_columns(unit_price=pl.lit(None, pl.Float64))
    prices = lines["price"].unique().drop_nulls()
    numbers = pl.LazyFrame({"price": prices, "unit_price": parse_numbers(prices)})
    return lines.lazy().join(numbers, on="price", how="left")


def _sales(lines: pl.DataFrame) -> pl.DataFrame:
    unit_price, count = pl.col("unit_price"), pl.col("len")
    credit = (pl.col("value") < 0) | (unit_price < 0).fill_null(False)
    by_price = _with_unit_price(lines).group_by("item_index", unit_price.abs(), credit=credit).len()
    priced = unit_price > 0
    prices, priced_lines = unit_price.filter(priced), count.filter(priced).sum()
    # Goods have a few list prices, however often they sell. A charge is worked out anew for each order.
    often_changed = (priced_lines >= _ENOUGH_LINES) & (prices.n_unique() >= 0.3 * priced_lines)
    erratic = often_changed & (prices.quantile(0.9) > 8 * prices.quantile(0.1))
    sales = by_price.group_by("item_index").agg(
        erratic=erratic.fill_null(False),
        only_credited=pl.col("credit").all() & (count.sum() >= 3),
        token_price=(prices.max() < 0.01).fill_null(False),
    )
    # An item that was never paid for has no inferred title, but its credit lines still name it.
    title = pl.col("title").cast(pl.String) if "title" in lines.columns else pl.lit(None, pl.String)
    credited = lines.lazy().filter(pl.col("value") < 0).with_columns(line_title=title)
    named = credited.group_by("item_index").agg(pl.col("line_title").drop_nulls().mode().min())
    return sales.join(named, on="item_index", how="left").collect(engine="streaming")


def _odd_id() -> pl.Expr:
    """Whether the id is a word or a short code, in a catalogue where nearly every id holds a serial number."""
    serial = pl.col("id").str.count_matches(r"\d") >= 3
    return ~serial & (serial.mean() >= 0.9) & (pl.len() >= _ENOUGH_ITEMS) & pl.col("id").str.contains(r"\p{L}")
