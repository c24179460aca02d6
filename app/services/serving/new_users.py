"""Customers who were not there when an edition was built: whether its rules allow them, and which flyer suits them."""

from collections.abc import Callable

import polars as pl
from sqlalchemy.orm import Session

from app.engine.plan import UNKNOWN
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.settings import Selection
from app.services.campaigns.ties import stock_of
from app.services.datasets.ids import normal_id
from app.services.datasets.interactions import Interactions
from app.services.datasets.snapshot import to_history
from app.services.datasets.views import TableView
from app.services.editions.editions import flyers_of
from app.services.editions.exclusions import barred_groups, customers_today, meets_today
from app.services.editions.files import files_of
from app.storage.backend import Backend
from app.storage.tables import CustomerRow, EditionRow, FlyerRow


def id_filter(selection: Selection) -> Callable[[str], bool]:
    """Returns a test of whether `only` and `exclude` let an id through."""
    only, exclude = (set(map(normal_id, ids)) for ids in (selection.only or [], selection.exclude))
    return lambda id: normal_id(id) not in exclude and (selection.only is None or normal_id(id) in only)


def meets_conditions(backend: Backend, edition: EditionRow, customer: CustomerRow) -> bool:
    """Whether the edition's `where` holds for what is known of the customer today."""
    conditions = settings_of(edition).rules.customers.where
    return not conditions or bool(meets_today(backend, edition, _keys(customer), conditions, False)[0])


def _keys(customer: CustomerRow | None) -> pl.Series:
    return pl.Series([customer.key if customer else 0], dtype=pl.Int32)


def allowed_flyers(
    backend: Backend, session: Session, edition: EditionRow, customer: CustomerRow | None
) -> list[FlyerRow]:
    """Those that the `never` rules let them get: the fallback first, and then the most printed."""
    barred = {
        group
        for applies, groups in barred_groups(backend, session, edition, _keys(customer))
        if applies[0]
        for group in groups
    }
    flyers = [each for each in session.scalars(flyers_of(edition)) if each.group not in barred]
    return sorted(flyers, key=lambda each: (each.group != edition.fallback_group, -each.print_run))


def best_group(
    backend: Backend,
    session: Session,
    edition: EditionRow,
    customer: CustomerRow | None,
    basket: pl.DataFrame,
    flyers: list[FlyerRow],
) -> int | None:
    """The group of those `flyers` that suits their history and basket best, or None if those hold no known item."""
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
    if stocked := settings_of(edition).rules.stocked:
        stores, carried, _ = stock_of(
            customers_today(backend, edition, _keys(customer), [stocked.customers]), files.items, stocked
        )
        worth = worth * carried[stores[0]]
    return max(flyers, key=lambda flyer: worth[files.items.indices(flyer.item_ids)].sum()).group
