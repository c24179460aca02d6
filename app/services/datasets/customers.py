"""What is known of each customer: what the customers table says, or else what their latest order does.

An import of interactions stores the names, addresses and consent on its orders as rows of the table `buyers`.
"""

import polars as pl
from sqlalchemy.orm import Session

from app.services.datasets.addresses import is_street, on_orders
from app.services.datasets.attributes import KeyRange, decoded, read_attributes, read_rows
from app.services.datasets.consent import is_consent
from app.services.datasets.views import BUYERS, TableView


def known_columns(session: Session, view: TableView) -> list[str]:
    """A table's columns, and for customers those from their orders."""
    return list(dict.fromkeys([*view.extra_columns(session), *_from_orders(session, view)]))


def _from_orders(session: Session, view: TableView) -> list[str]:
    """Orders add no second address to that of the customers table."""
    names = view.of(BUYERS).extra_columns(session) if view.table_name == "users" else []
    return list(filter(is_consent, names)) if names and any(map(is_street, view.extra_columns(session))) else names


def read_known(
    session: Session, view: TableView, between: KeyRange, names: list[str]
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """`read_attributes`, for any of `known_columns`."""
    owners, values = read_attributes(session, view, between, names)
    wanted = _from_orders(session, view)
    if not set(wanted) & set(names):
        return owners, values
    rows = read_rows(session, view.of(BUYERS), between, wanted)
    listed = pl.concat([owners, rows["owner_key"]]).unique().sort().to_frame("owner_key")

    def aligned(keys: pl.Series, column: pl.Series) -> pl.Series:
        found = pl.DataFrame({"owner_key": keys, "value": column})
        return listed.join(found, on="owner_key", how="left", maintain_order="left")["value"]

    values = {name: aligned(owners, each) for name, each in values.items()}
    for group in (group for group in _groups(wanted) if set(group) & set(names)):
        latest = _latest(rows, group)
        for name in set(group) & set(names):
            values[name] = values[name].fill_null(aligned(latest["owner_key"], latest["extra"].struct.unnest()[name]))
    return listed["owner_key"], values


class Buyers:
    """Gathers each customer's latest details from the lines of one file."""

    def __init__(self) -> None:
        self._rows: list[pl.DataFrame] = []
        self.names: list[str] = []

    def add(self, lines: pl.DataFrame, attributes: list[str]) -> None:
        addresses = on_orders(attributes)
        self.names = [name for name in attributes if name in addresses or is_consent(name)]
        if self.names:
            rows = lines.select("timestamp", owner_key="customer_key", shown_at=0, extra=decoded(self.names))
            self._rows = [self._reduced(pl.concat([*self._rows, self._reduced(rows)]))]

    def _reduced(self, rows: pl.DataFrame) -> pl.DataFrame:
        numbered = rows.with_row_index()
        kept = pl.concat(_latest(numbered, group)["index"] for group in _groups(self.names))
        return rows[kept.unique().sort()]

    def table(self) -> tuple[pl.DataFrame, list[str]]:
        """Rows for `attributes.append`, and the names of the columns that have any value."""
        if not self._rows:
            return pl.DataFrame(), []
        filled = [column.name for column in self._rows[0]["extra"].struct.unnest() if column.count()]
        return self._rows[0].select("owner_key", "timestamp", pl.col("extra").struct.json_encode()), filled


def _groups(names: list[str]) -> list[list[str]]:
    """The columns that are taken from one order together: a name and address, and each answer about marketing."""
    address = [name for name in names if not is_consent(name)]
    return [[name] for name in names if name not in address] + [address] * bool(address)


def _latest(rows: pl.DataFrame, group: list[str]) -> pl.DataFrame:
    """Each customer's last row that has some of these. An order that was collected in the shop hides no address."""
    cells = rows["extra"].struct.unnest()

    def has(names: list[str]) -> pl.Expr:
        return pl.any_horizontal(False, *(pl.lit(cells[name].is_not_null()) for name in names))

    ranked = rows.with_columns(has_street=has(list(filter(is_street, group)))).filter(has(group))
    return (
        ranked.sort("has_street", "timestamp", "shown_at", maintain_order=True)
        .unique("owner_key", keep="last")
        .drop("has_street")
    )
