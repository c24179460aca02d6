"""Whether an edition's rules would mail someone who was not there when it was built."""

import threading
from collections.abc import Callable
from dataclasses import replace

import polars as pl
from cachetools import LRUCache, cached
from sqlalchemy import Connection

from app.errors import BadInput
from app.services.campaigns.selection import selected
from app.services.campaigns.settings import Selection
from app.services.common.records import by_id
from app.services.datasets import rows
from app.services.datasets.ids import normal_id
from app.services.datasets.rows import View
from app.services.datasets.snapshot import read_attributes_of, with_activity
from app.services.datasets.vocabulary import Vocabulary
from app.services.editions.editions import EditionSummary, cache_space
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import editions


@cached(LRUCache(16), key=lambda connection, edition: cache_space(edition), lock=threading.Lock())
def id_filter(connection: Connection, edition: Record) -> Callable[[str], bool]:
    """Tells whether `only` and `exclude` let an id through."""
    rules = by_id(connection, editions, edition.id).settings["rules"]["customers"]
    only, exclude = (set(map(normal_id, rules[name] or [])) for name in ("only", "exclude"))
    everyone = rules["only"] is None
    return lambda user: normal_id(user) not in exclude and (everyone or normal_id(user) in only)


def meets_conditions(backend: Backend, dataset: Record, edition: Record, customer_id: int) -> bool:
    """The edition's `where`, on what is known of the customer today."""
    conditions = Selection(where=edition.settings["rules"]["customers"]["where"])
    if not conditions.where:
        return True
    view, table = View(dataset, dataset.revision), pl.DataFrame({"number": [customer_id]}, {"number": pl.Int32})
    customer = Vocabulary(table, read_attributes_of(backend, view.of("users"), table["number"])[0])
    with backend.db.read() as connection:
        orders = [name for name in view.extra_columns(connection) if name == "order"]
    (lines,) = rows.read_interactions(backend.db, view, orders, customer_id)
    today = EditionSummary(**edition.summary).data_until
    lines = (lines.unnest("extra") if orders else lines).with_columns(user=0)
    customer = with_activity(customer, lines, dataset.kind, today and today.replace(tzinfo=None))
    blank = {condition.attribute: pl.Series([None], dtype=pl.String) for condition in conditions.where}
    try:
        return bool(selected(replace(customer, attributes=blank | customer.attributes), conditions, "customers")[0])
    except BadInput:  # their value is not the number or date that a condition asks for
        return False
