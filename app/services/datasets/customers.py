"""What is known of each customer: what the customers table says, or else what their latest order does.

An import of interactions stores the names, addresses and consent on its orders as rows of the table `buyers`.
"""

import polars as pl
from sqlalchemy.orm import Session

from app.services.datasets.addresses import POST_TO, is_address, is_street, on_orders
from app.services.datasets.attributes import Owners, decoded, read_attributes, read_rows
from app.services.datasets.consent import is_consent
from app.services.datasets.post_to import addresses_in, post_to
from app.services.datasets.views import BUYERS, TableView


def known_columns(session: Session, view: TableView) -> list[str]:
    """A table's columns. Customers also have those of their orders, and `POST_TO` if there are several addresses."""
    own, ordered = view.extra_columns(session), _from_orders(session, view)
    has_several = view.table_name == "users" and len(addresses_in(own) + addresses_in(ordered)) > 1
    return list(dict.fromkeys([*own, *ordered, *(POST_TO if has_several else ())]))


def _from_orders(session: Session, view: TableView) -> list[str]:
    return view.of(BUYERS).extra_columns(session) if view.table_name == "users" else []


def read_known(
    session: Session, view: TableView, between: Owners, names: list[str]
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """`read_attributes`, for any of `known_columns`."""
    own, ordered = view.extra_columns(session), _from_orders(session, view)
    derived = [name for name in names if name in POST_TO and name not in own + ordered]
    if not (derived or set(ordered) & set(names)):
        return read_attributes(session, view, between, names)
    address = list(filter(is_address if derived else is_street, own))
    owners, values = read_attributes(session, view, between, list(dict.fromkeys(names + address)))
    rows = read_rows(session, view.of(BUYERS), between, ordered)
    listed = pl.concat([owners, rows["owner_key"]]).unique().sort()

    def aligned(keys: pl.Series, columns: pl.DataFrame) -> dict[str, pl.Series]:
        at = listed.replace_strict(keys, pl.int_range(len(keys), eager=True), default=None, return_dtype=pl.Int64)
        return {column.name: column.gather(at) for column in columns}

    values, of_orders = aligned(owners, pl.DataFrame(values)), dict[str, pl.Series]()
    for group in (group for group in _groups(ordered) if derived or set(group) & set(names)):
        latest = _latest(rows, group)
        of_orders |= aligned(latest["owner_key"], latest["extra"].struct.unnest()[group])
    table = pl.DataFrame({name: values[name] for name in address})
    on_order = pl.DataFrame({name: each for name, each in of_orders.items() if not is_consent(name)})
    # Under a heading that both have, the parts of two addresses must not mix.
    has_street = pl.any_horizontal(False, *(table[name].is_not_null() for name in address if is_street(name)))
    for name in of_orders.keys() & names:
        is_settled = has_street & (name in own and name in on_order)
        values[name] = pl.select(
            pl.when(is_settled).then(values[name]).otherwise(values[name].fill_null(of_orders[name]))
        ).to_series()
    if derived and addresses_in(own) + addresses_in(ordered):
        values |= post_to([table, on_order])
    return listed, {name: values[name] for name in names}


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
