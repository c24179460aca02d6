"""The attributes that mailing rules most often need, derived from each customer's lines."""

from datetime import datetime, timedelta

import polars as pl

from app.engine.types import Kind

ACTIVITY = ("orders", "last_purchase", "days_since_purchase", "spend_last_year")
COLUMNS_NEEDED = ("order", "price", "amount")


def paid(lines: pl.DataFrame) -> pl.Expr:
    """What a line cost, negative for a return. Null if it has neither an amount nor a price."""
    amount, price = (pl.col(name) if name in lines else pl.lit(None, pl.Float64) for name in ("amount", "price"))
    return pl.coalesce(pl.when(pl.col("value") < 0).then(-amount.abs()).otherwise(amount), pl.col("value") * price)


def activity_of(lines: pl.DataFrame, kind: Kind, today: datetime | None) -> pl.DataFrame:
    """Each customer's `key`, number of `orders`, `last` time, and `spend` and `recent` lines in the last year."""
    is_recent = (pl.col("timestamp") > pl.lit(today, pl.Datetime("ms")) - timedelta(365)).fill_null(True)
    year = lines.filter(is_recent).group_by(key="customer_key").agg(spend=paid(lines).sum(), recent=pl.len())
    made = lines.filter(pl.col("value") > 0) if kind == "purchases" else lines
    # Lines with neither an order number nor a time count as one order.
    numbered = pl.struct("order", pl.when(pl.col("order").is_null()).then("timestamp"))
    visit = numbered if "order" in lines.columns else pl.col("timestamp")
    return (
        made.group_by(key="customer_key")
        .agg(orders=visit.n_unique(), last=pl.col("timestamp").max())
        .join(year, on="key", how="left")
    )


def as_attributes(activity: pl.DataFrame, keys: pl.Series, today: datetime | None) -> dict[str, pl.Series]:
    """`ACTIVITY`, as text, in the order of `keys`."""
    everyone = keys.to_frame("key").join(activity, on="key", how="left", maintain_order="left")
    derived = everyone.select(
        orders=pl.col("orders").fill_null(0),
        last_purchase=pl.col("last").dt.date(),
        days_since_purchase=(pl.lit(today, pl.Datetime("ms")) - pl.col("last")).dt.total_days().clip(lower_bound=0),
        spend_last_year=pl.col("spend").fill_null(0).round(2),
    )
    return derived.cast(pl.String).to_dict()
