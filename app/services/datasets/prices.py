"""The items' prices as they stand: one for each item, in the dataset's currency."""

import polars as pl

from app.formats.money import PriceList, parse_price
from app.formats.read.numbers import infer_decimal
from app.formats.read.values import without_currency
from app.services.datasets.attributes import SEVERAL
from app.storage.tables import DatasetRow

PRICES = ("price", "was_price")


def settled(prices: pl.Series) -> pl.Series:
    """Where the rows of one file gave an item different prices, it has none."""
    several = prices.filter(prices.str.contains(SEVERAL, literal=True)).unique()
    return prices.replace(several, pl.Series(map(_only_price, several), dtype=pl.String)) if len(several) else prices


def _only_price(cell: str) -> str | None:
    texts = cell.split(SEVERAL)
    values = {price.value if (price := parse_price(text)) else text for text in texts}
    return texts[0] if len(values) == 1 else None


def price_list(dataset: DatasetRow, prices: pl.Series) -> PriceList:
    numbers = without_currency(prices.drop_nulls().unique())
    decimal = infer_decimal(numbers) or "."
    has_fractions = numbers.str.contains(rf"^[\d\s.,']*[{decimal}]\d+$").any()
    return PriceList(dataset.currency, dataset.locale, decimal, has_fractions)
