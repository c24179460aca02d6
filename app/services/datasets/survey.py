"""What one pass over the lines tells about the items, the days and the customers. Surveys of ranges add up."""

from collections.abc import Iterable, Iterator

import polars as pl
from sqlalchemy import select

from app.services.datasets import tallies
from app.services.datasets.attributes import KeyRange
from app.services.datasets.catalogue import Sales
from app.services.datasets.interactions import Interactions
from app.services.datasets.views import TableView
from app.storage.bulk import read_in_pages
from app.storage.database import Database
from app.storage.tables import CustomerRow

MODELLED = ["customer_key", "item_key", "value", "timestamp"]


class Survey:
    def __init__(self) -> None:
        self.sales = Sales()
        self._counts = {"customers": [tallies.NO_KEYS], "days": [tallies.NO_KEYS]}

    def add_lines(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Return the columns that a model needs."""
        self.sales.add_lines(lines)
        self._counts["customers"].append(tallies.count_by(lines, pl.col("customer_key")))
        self._counts["days"].append(tallies.count_by(lines, pl.col("timestamp").dt.date()))
        return lines.select(MODELLED)

    def tables(self) -> dict[str, pl.DataFrame]:
        """`sales`, and the `key` and `lines` of `customers` and of `days`."""
        return {"sales": self.sales.table} | {name: tallies.summed(each) for name, each in self._counts.items()}

    def add_tables(self, tables: dict[str, pl.DataFrame]) -> None:
        self.sales.add_table(tables["sales"])
        for name, each in self._counts.items():
            each.append(tables[name])


def usable_lines(
    db: Database, view: TableView, columns: Iterable[str], ranges: list[KeyRange] | None = None
) -> Iterator[pl.DataFrame]:
    """Slices of the lines of customers who are not suppressed, with those of the `columns` that the dataset has."""
    suppressed = select(CustomerRow.key).filter_by(dataset_id=view.dataset.id)
    suppressed = suppressed.where(CustomerRow.suppressed_at <= view.revision)
    if ranges:
        suppressed = suppressed.where(CustomerRow.key.between(ranges[0][0], ranges[-1][1]))
    with db.read() as session:
        stored, left_out = Interactions.of(session, view), read_in_pages(session, suppressed, CustomerRow.key)["key"]
    present = [name for name in columns if name == "extra" or name in stored.generation.columns]
    for lines in stored.slices(db, present, ranges=ranges):
        lines = lines.filter((pl.col("timestamp") < view.before).fill_null(True)) if view.before else lines
        yield lines.filter(~pl.col("customer_key").is_in(left_out.implode())) if len(left_out) else lines


def surveyed_lines(db: Database, view: TableView, survey: Survey, ranges: list[KeyRange] | None = None) -> pl.DataFrame:
    receipt = ("title", "price", "amount") if view.dataset.kind == "purchases" else ()
    return pl.concat(map(survey.add_lines, usable_lines(db, view, receipt, ranges)))
