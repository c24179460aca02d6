"""Customers who were not there when an edition was built: whether its rules allow them, and which flyer suits them."""

from collections.abc import Callable

import polars as pl
from sqlalchemy.orm import Session

from app.engine.plan import UNKNOWN
from app.errors import BadInput
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.selection import selected
from app.services.campaigns.settings import Selection
from app.services.datasets.activity import activity_of, as_attributes
from app.services.datasets.ids import find_keys, normal_id
from app.services.datasets.interactions import Interactions
from app.services.datasets.snapshot import to_history
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import Vocabulary, read_attributes_of
from app.services.editions.editions import flyers_of, summary_of
from app.services.editions.files import files_of
from app.storage.backend import Backend
from app.storage.tables import CustomerRow, EditionRow, ItemRow


def id_filter(selection: Selection) -> Callable[[str], bool]:
    """Returns a test of whether `only` and `exclude` let an id through."""
    only, exclude = (set(map(normal_id, ids)) for ids in (selection.only or [], selection.exclude))
    return lambda id: normal_id(id) not in exclude and (selection.only is None or normal_id(id) in only)


def meets_conditions(backend: Backend, edition: EditionRow, customer: CustomerRow) -> bool:
    """Whether the edition's `where` holds for what is known of the customer today."""
    conditions = Selection(where=settings_of(edition).rules.customers.where)
    if not conditions.where:
        return True
    summary = summary_of(edition)
    view, table = TableView.current(edition.campaign.dataset), pl.DataFrame({"key": [customer.key]}, {"key": pl.Int32})
    with backend.db.read() as session:
        stored = Interactions.of(session, view)
        lines = stored.read(session, [customer.key], stored.present(["order"]))
        fees = find_keys(session, ItemRow, view.dataset, (each.item for each in summary.non_merchandise))
    activity = activity_of(lines.filter(~pl.col("item_key").is_in(fees.tolist())), view.dataset.kind)
    today = summary.data_until and summary.data_until.replace(tzinfo=None)
    known = as_attributes(activity, table["key"], today) | read_attributes_of(backend, view.of("users"), table["key"])
    blank = {condition.attribute: pl.Series([None], dtype=pl.String) for condition in conditions.where}
    try:
        return bool(selected(Vocabulary(table, blank | known), conditions, "customers")[0])
    except BadInput:  # their value is not the number or date that a condition asks for
        return False


def best_group(
    backend: Backend, session: Session, edition: EditionRow, customer: CustomerRow | None, basket: pl.DataFrame
) -> int | None:
    """The group whose flyer suits their history and basket best, or None if those hold no known item."""
    files, dataset = files_of(backend, edition), edition.campaign.dataset
    no_time = pl.lit(None, pl.Datetime("ms"))
    lines = basket.select("value", timestamp=no_time, item_index=files.items.indices(basket["id"]))
    if customer:
        stored = Interactions.of(session, TableView.current(dataset)).read(session, [customer.key])
        indices = files.items.indices_of_keys(stored["item_key"])
        lines = pl.concat([stored.select("value", "timestamp", item_index=indices), lines])
    lines = lines.filter(pl.col("item_index") != UNKNOWN).with_columns(user_index=0)
    lines = lines.unique("item_index", keep="last") if dataset.kind == "ratings" else lines
    history = to_history(dataset.kind, 1, len(files.items), lines)
    if not len(history.items):
        return None
    worth = files.model.score_new_user(history) * files.groups["weights"]
    flyers = session.scalars(flyers_of(edition))
    return max(flyers, key=lambda flyer: worth[files.items.indices(flyer.item_ids)].sum()).group
