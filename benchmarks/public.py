"""The public data sets, and a held-out part of each."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

RATINGS = {"ml-1m": "ml-1m/ratings.dat.gz", "ml-100k": "ml-100k/u.data", "movietweetings": "movietweetings/ratings.dat"}
RETAIL = "online-retail/online_retail.csv.gz"
SIZE = 12


@dataclass(frozen=True)
class Trial:
    kind: str
    known: pl.DataFrame
    later: pl.DataFrame
    wanted: pl.DataFrame  # the distinct pairs of `later` that are hits

    def hits(self, api, campaign):
        offers = api.table(f"{campaign}/mailing-list.csv").join(api.table(f"{campaign}/flyers.csv"), on="group")
        return offers.join(self.wanted, on=["user", "item"]).height / self.known["user"].n_unique()


def read_ratings(data, name):
    lines = pl.read_csv(data / RATINGS[name], has_header=False, separator="\0", infer_schema=False).to_series()
    fields = lines.str.extract_groups(r"^(?<user>\d+)\D+(?<item>\d+)\D+(?<rating>\d+)").struct.unnest()
    return fields.cast({"rating": pl.Float64}).unique(["user", "item"], keep="last", maintain_order=True)


def random_fifth(data, name, seed):
    ratings = read_ratings(data, name)
    hidden = np.random.default_rng(seed).random(ratings.height) < 0.2
    lowest, highest = ratings["rating"].min(), ratings["rating"].max()
    later = ratings.filter(hidden)
    liked = later.filter(pl.col("rating") >= highest - (highest - lowest) / 4)
    return Trial("ratings", ratings.filter(~hidden), later, liked.select("user", "item"))


def thirty_days(data, days_back):
    """Online Retail's identified sales of goods, without the 30 days that end `days_back` before its last."""
    lines = pl.read_csv(data / RETAIL, infer_schema=False, null_values=["", "NA"]).select(
        user="CustomerID",
        item="StockCode",
        quantity=pl.col("Quantity").cast(pl.Float64),
        timestamp=pl.col("InvoiceDate").str.to_datetime(),
        title="Description",
    )
    lines = lines.drop_nulls().filter(pl.col("quantity") > 0, pl.col("item").str.contains(r"^\d"))
    end = lines["timestamp"].dt.truncate("1d").max() + timedelta(days=1 - days_back)
    start = end - timedelta(days=30)
    later = lines.filter(pl.col("timestamp").is_between(start, end, closed="left"))
    return Trial("purchases", lines.filter(pl.col("timestamp") < start), later, later.select("user", "item").unique())


def two_years(data):
    """Both files of Online Retail: every line of a known customer, with returns and postage."""
    names = ["order", "item", "title", "quantity", "timestamp", "price", "user"]
    first = pl.read_parquet(data / "online-retail/online_retail_2009_2010.parquet").cast(pl.String)
    first, second = (
        each[:, :7].rename(dict(zip(each.columns, names, strict=False))).cast({"quantity": float, "price": float})
        for each in (first, pl.read_csv(data / RETAIL, infer_schema=False, null_values=["", "NA"]))
    )
    lines = pl.concat([first.filter(pl.col("timestamp") < "2010-12-01"), second]).drop_nulls("user")
    return lines.with_columns(pl.col("timestamp").str.head(16).str.to_datetime("%Y-%m-%d %H:%M"))
