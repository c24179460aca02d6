"""The attributes that mailing rules most often need, derived from each customer's lines."""

from datetime import datetime

import polars as pl

from app.engine.types import Kind

ACTIVITY = ("orders", "last_purchase", "days_since_purchase")


def activity_of(lines: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """Each customer's `key`, number of `orders` and `last` time."""
    made = lines.filter(pl.col("value") > 0) if kind == "purchases" else lines
    # Lines with neither an order number nor a time count as one order.
    numbered = pl.struct("order", pl.when(pl.col("order").is_null()).then("timestamp"))
    visit = numbered if "order" in lines.columns else pl.col("timestamp")
    return made.group_by(key="customer_key").agg(orders=visit.n_unique(), last=pl.col("timestamp").max())


def as_attributes(activity: pl.DataFrame, keys: pl.Series, today: datetime | None) -> dict[str, pl.Series]:
    """`ACTIVITY`, as text, in the order of `keys`."""
    everyone = keys.to_frame("key").join(activity, on="key", how="left", maintain_order="left")
    derived = everyone.select(
        orders=pl.col("orders").fill_null(0),
        last_purchase=pl.col("last").dt.date(),
        days_since_purchase=(pl.lit(today, pl.Datetime("ms")) - pl.col("last")).dt.total_days().clip(lower_bound=0),
    )
    return derived.cast(pl.String).to_dict()
