"""One revision of a dataset, read for modelling: no suppressed customers, and no postage or fees."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property, partial
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from app.engine.history import History, make_history
from app.engine.holdout import calendar_of
from app.engine.plan import UNKNOWN
from app.engine.types import Days, Floats, Ints, Kind, Mask
from app.services.datasets.activity import ACTIVITY, COLUMNS_NEEDED, activity_of, as_attributes
from app.services.datasets.attributes import SEVERAL, listed_keys, ranges_over
from app.services.datasets.cancellations import having_cancelled
from app.services.datasets.catalogue import Sales, find_non_merchandise, infer_attributes
from app.services.datasets.consent import consent_columns, refusing
from app.services.datasets.customers import known_columns
from app.services.datasets.data_end import StrayDates, stray_dates
from app.services.datasets.listing import read_listing
from app.services.datasets.merging import DAY
from app.services.datasets.offers import offered_keys
from app.services.datasets.survey import Survey, surveyed_lines, usable_lines
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import (
    LazyAttributes,
    Vocabulary,
    hiding,
    load_vocabulary,
    read_attributes_of,
    with_settled_prices,
)
from app.storage.backend import Backend

Slices = Callable[[], Iterable[pl.DataFrame]]


class NonMerchandise(BaseModel):
    item: str
    title: str | None
    reason: str


@dataclass(frozen=True)
class Snapshot:
    kind: Kind
    users: Vocabulary
    items: Vocabulary
    non_merchandise: list[NonMerchandise]
    data_until: datetime | None  # like all its times, as the shop's clocks showed it
    strays: StrayDates | None
    days_unsold: Floats  # per item, at the end of the data; NaN if it never sold, or may have sold at any time
    line_counts: Ints  # per user
    slices: Slices  # the lines, a range of customers at a time
    refusals: Callable[[Collection[str]], Mask]  # per user: whether they refuse marketing, by all columns but these
    activity: Callable[[], pl.DataFrame]  # takes another pass over the lines
    ahead: Days | None = None  # the days that chances are wanted for

    @cached_property
    def history(self) -> History:
        return self.history_of(np.arange(len(self.users)))

    def history_of(self, users: Ints) -> History:
        """The history of the users at these sorted indices, who are indexed from 0 in it."""
        some = Vocabulary(self.users.table[users], {})
        return replace(history_of(self.kind, some, self.items, self.slices()), ahead=self.ahead)

    def spend(self) -> Floats:
        """Per user: what they spent in the last year, or their number of lines in it if no receipt has money."""
        year = self.users.table.join(self.activity(), on="key", how="left", maintain_order="left")
        return (year["spend"] if year["spend"].abs().sum() else year["recent"].cast(pl.Float64)).fill_null(0).to_numpy()

    def by_household(self, addressees: Ints) -> Self:
        """With everyone's lines as their addressee's. Ratings are copied, since the model keeps each customer's."""
        if not (sharing := self.sharing(addressees)).height:
            return self

        def slices() -> Iterator[pl.DataFrame]:
            for lines in self.slices():
                own = lines if self.kind == "ratings" else lines.join(sharing, on="customer_key", how="anti")
                both = pl.concat([own, moved(lines, sharing).sort("value")])
                yield both.unique(["customer_key", "item_key"], keep="first") if self.kind == "ratings" else both

        return replace(
            self, slices=slices, line_counts=np.bincount(addressees, self.line_counts, len(addressees)).astype(int)
        )

    def sharing(self, addressees: Ints) -> pl.DataFrame:
        """The `customer_key` of each who is not an addressee, and their `addressee`."""
        keys = self.users.table["key"]
        return pl.DataFrame({"customer_key": keys, "addressee": keys.gather(addressees)}).filter(
            pl.col("customer_key") != pl.col("addressee")
        )


def moved(lines: pl.DataFrame, sharing: pl.DataFrame) -> pl.DataFrame:
    return lines.join(sharing, on="customer_key").with_columns(customer_key="addressee").drop("addressee")


def history_of(kind: Kind, users: Vocabulary, items: Vocabulary, slices: Iterable[pl.DataFrame]) -> History:
    """Lines of other customers and items are left out."""
    return to_history(kind, len(users), len(items), pl.concat(indexed(users, items, each) for each in slices))


def indexed(users: Vocabulary, items: Vocabulary, lines: pl.DataFrame) -> pl.DataFrame:
    """The lines of these customers and items, with `user_index` and `item_index` in place of their keys."""
    for vocabulary, key, index in ((users, "customer_key", "user_index"), (items, "item_key", "item_index")):
        indices = vocabulary.indices_of_keys(lines[key])
        lines = lines.drop(key).with_columns(pl.Series(index, indices)).filter(indices != UNKNOWN)
    return lines


def to_history(kind: Kind, n_users: int, n_items: int, lines: pl.DataFrame) -> History:
    timed = kind == "purchases" and lines["timestamp"].null_count() < lines.height
    days = (lines["timestamp"].dt.epoch("ms") / DAY).to_numpy() if timed else None
    users, items, values = (lines[name].to_numpy() for name in ("user_index", "item_index", "value"))
    return make_history(kind, n_users, n_items, users, items, values, days)


def load_snapshot(backend: Backend, view: TableView, merchandise: Collection[str] = ()) -> Snapshot:
    """Read all the lines into memory. `merchandise` names items that stay in, whatever they look like."""
    survey = Survey()
    lines = surveyed_lines(backend.db, view, survey)
    return assemble(backend, view, survey, lambda: [lines], merchandise)


def backdated(backend: Backend, view: TableView, snapshot: Snapshot) -> Snapshot:
    """What rules know of orders and sales is then from before the days that a back-test hides."""
    if not (calendar := calendar_of(snapshot.history)):
        return snapshot
    known, earlier = (pl.col("timestamp").dt.epoch("ms") < calendar.cut * DAY).fill_null(True), Survey()
    for lines in snapshot.slices():
        earlier.add_lines(lines.filter(known))
    today, _ = _end_of(tables := earlier.tables(), snapshot.items)
    activity = _activity(backend, view, snapshot.items, today, known)
    return replace(
        snapshot,
        users=_with_activity(backend, view, snapshot.users, activity, today),
        activity=activity,
        days_unsold=_days_unsold(tables["sales"], snapshot.items, today),
        line_counts=_line_counts(snapshot.users, tables),
    )


def assemble(
    backend: Backend,
    view: TableView,
    survey: Survey,
    slices: Slices,
    merchandise: Collection[str],
    users: Vocabulary | None = None,
) -> Snapshot:
    tables, kind = survey.tables(), view.dataset.kind
    with backend.db.read() as session:
        offered, has_orders = offered_keys(session, view), "order" in view.extra_columns(session)
    users = _customers(backend, view, tables["customers"]["key"]) if users is None else users
    items = load_vocabulary(backend, view.of("items"), pl.concat([tables["sales"]["item_key"].unique(), offered]))
    items, left_out = _without_fees(items, tables["sales"], merchandise) if kind == "purchases" else (items, [])
    items = _hiding_unlisted(backend, view, items, tables["sales"], offered)
    data_until, strays = _end_of(tables, items)
    activity = _activity(backend, view, items, data_until, pl.lit(True))
    return Snapshot(
        kind=kind,
        users=_with_activity(backend, view, users, activity, data_until) if data_until or has_orders else users,
        items=with_settled_prices(items),
        non_merchandise=left_out,
        data_until=data_until,
        strays=strays,
        days_unsold=_days_unsold(tables["sales"], items, data_until if kind == "purchases" else None),
        line_counts=_line_counts(users, tables),
        slices=slices,
        refusals=partial(_refusals, backend, view, users),
        activity=activity,
    )


def _customers(backend: Backend, view: TableView, with_lines: pl.Series) -> Vocabulary:
    """A shop's table of customers also lists those whose only order was cancelled. They are left out."""
    users = load_vocabulary(backend, view.of("users"), with_lines)
    keys = users.table["key"]
    with backend.db.read() as session:
        gone = having_cancelled(session, view, keys.filter(~keys.is_in(with_lines.implode())))
    return users.filter(~keys.is_in(gone.implode()).to_numpy()) if len(gone) else users


def _hiding_unlisted(
    backend: Backend, view: TableView, items: Vocabulary, sales: pl.DataFrame, offered: pl.Series
) -> Vocabulary:
    """Their purchases still count, unlike those of fees."""
    keys = items.table["key"]
    with backend.db.read() as session:
        if not (listing := read_listing(session, view)).listed:
            return items
        described = pl.concat([listed_keys(session, view.of("items"), keys), offered])
    goods = sales.filter(pl.col("item_key").is_in(keys.implode()))
    return hiding(items, keys.is_in(listing.never_listed(goods, described).implode()))


def _line_counts(users: Vocabulary, tables: dict[str, pl.DataFrame]) -> Ints:
    return (
        users.table.join(tables["customers"], on="key", how="left", maintain_order="left")["lines"]
        .fill_null(0)
        .to_numpy()
    )


def _refusals(backend: Backend, view: TableView, users: Vocabulary, ignored: Collection[str]) -> Mask:
    keys = users.table["key"]
    with backend.db.read() as session:
        if not (columns := consent_columns(session, view, ignored)):
            return np.zeros(len(users), bool)
        found = pl.concat(refusing(session, view, columns, some) for some in ranges_over(keys))
    return keys.is_in(found.implode()).to_numpy()


def list_non_merchandise(backend: Backend, view: TableView, items: pl.DataFrame, sales: Sales) -> list[NonMerchandise]:
    """Those of one file's `items`, which have `key` and `id`, that its own `sales` show to be postage or fees."""
    titles = read_attributes_of(backend, view.of("items"), items["key"], ["title", "category"])
    return _without_fees(Vocabulary(items, titles), sales.table, ())[1]


def _without_fees(
    items: Vocabulary, sales: pl.DataFrame, merchandise: Collection[str]
) -> tuple[Vocabulary, list[NonMerchandise]]:
    items = _with_inferred(items, sales)
    named = items.table.select(
        item_key="key",
        id="id",
        title=items.titles,
        category=items.attributes.get("category", items.titles.clear(len(items))),
    )
    found = find_non_merchandise(sales, named).filter(~pl.col("id").is_in(items.ids[items.find(merchandise)].implode()))
    left_out = [NonMerchandise(item=id, title=title, reason=reason) for _, id, title, reason in found.iter_rows()]
    return items.filter(~items.table["key"].is_in(found["item_key"].implode()).to_numpy()), left_out


def _with_inferred(items: Vocabulary, sales: pl.DataFrame) -> Vocabulary:
    """Fill in the titles and prices that the items table lacks from the receipts."""
    names = [name for name in ("title", "price") if sales[name].null_count() < sales.height]
    if not names:
        return items
    guessed = items.table.join(
        infer_attributes(sales), left_on="key", right_on="item_key", how="left", maintain_order="left"
    )
    attributes, marks = dict(items.attributes), []
    for name in names:
        given = attributes.get(name, guessed[name].clear(len(items)))
        attributes[name] = given.fill_null(guessed[name])
        marks.append(pl.when(given.is_null() & guessed[name].is_not_null()).then(pl.lit(name)))
    inferred = pl.concat_str(marks, separator=SEVERAL, ignore_nulls=True).replace("", None)
    return Vocabulary(items.table.with_columns(inferred=inferred), attributes)


def _end_of(tables: dict[str, pl.DataFrame], items: Vocabulary) -> tuple[datetime | None, StrayDates | None]:
    """The latest sale of these items that is not a stray, and the strays."""
    strays = stray_dates(tables["days"].select(day=pl.col("key").cast(pl.Date), lines="lines"))
    times = (
        tables["sales"].filter(pl.col("item_key").is_in(items.table["key"].implode()))["last"].cast(pl.Datetime("ms"))
    )
    latest = (times.filter(times.dt.date() <= strays.data_ends) if strays else times).max()
    return latest if isinstance(latest, datetime) else None, strays


def _days_unsold(sales: pl.DataFrame, items: Vocabulary, today: datetime | None) -> Floats:
    last = pl.when(pl.col("last").null_count() == 0).then(pl.col("last").max())
    sold = sales.filter(pl.col("sign") > 0).group_by(key="item_key").agg(last=last)
    everything = items.table.join(sold, on="key", how="left", maintain_order="left")
    return (
        everything.select((pl.lit(today, pl.Datetime("ms")).dt.epoch("ms") - pl.col("last")) / DAY)
        .to_series()
        .to_numpy()
    )


def _activity(
    backend: Backend, view: TableView, items: Vocabulary, today: datetime | None, known: pl.Expr
) -> Callable[[], pl.DataFrame]:
    @cache
    def read() -> pl.DataFrame:
        counted = known & pl.col("item_key").is_in(items.table["key"].implode())
        slices = usable_lines(backend.db, view, COLUMNS_NEEDED if view.dataset.kind == "purchases" else [])
        return pl.concat(activity_of(lines.filter(counted), view.dataset.kind, today) for lines in slices)

    return read


def _with_activity(
    backend: Backend, view: TableView, users: Vocabulary, activity: Callable[[], pl.DataFrame], today: datetime | None
) -> Vocabulary:
    """Uploaded columns of the same names win."""
    derived = cache(lambda: as_attributes(activity(), users.table["key"], today))
    with backend.db.read() as session:
        uploaded = known_columns(session, view.of("users"))
    readers = {name: partial(lambda name: derived()[name], name) for name in ACTIVITY}
    readers |= {name: partial(users.attributes.__getitem__, name) for name in uploaded}
    return replace(users, attributes=LazyAttributes(readers))
