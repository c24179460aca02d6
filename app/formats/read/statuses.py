"""Which lines are purchases, by their order's status or their kind of event."""

import polars as pl

from app.formats.read.columns import NO_TEXT, Columns
from app.formats.read.grid import cell
from app.formats.read.headings import key
from app.formats.read.options import Ambiguous, ReadOptions
from app.formats.read.values import YES

BOUGHT, RETURNED, FAILED, CANCELLED, NO_PURCHASE = "bought", "returned", "failed", "cancelled order", "not a purchase"
_WORDS = {
    BOUGHT: "purchase purchased buy bought order ordered transaction sale sold payment paid authorized authorised "
    "captured pending pendingpayment awaitingpayment unpaid due partiallypaid partiallyrefunded paymentreview new open "
    "created placed accepted approved confirmed processing processed inprogress onhold holded invoiced unshipped "
    "shipped partiallyshipped dispatched delivered fulfilled unfulfilled complete completed success "
    "succeeded successful",
    RETURNED: "refund return credit creditnote",
    CANCELLED: "cancelled canceled cancel void voided refunded fullyrefunded returned reversed chargeback deleted",
    FAILED: "failed failure expired declined rejected fraud suspectedfraud draft checkoutdraft autodraft trash "
    "abandoned",
    NO_PURCHASE: "view viewed pv pageview productview viewitem detail impression read click clicked search share cart "
    "addtocart addcart removefromcart viewcart begincheckout wishlist addtowishlist fav favorite favourite",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_STATUS = "(order|financial|payment|transaction|sale|invoice)?status|(order|payment)state|"
_STATUS += "(event|behaviou?r|action)(type)?|(feedback|interaction)type"
_PERHAPS_STATUS = "(transaction|line|record)?type|state|eventname|(line|item)status"  # if its values say so
_CANCELLED_AT = "(cancell?ed|cancell?ation|voided)(at|on|date)"
_IS_CANCELLED = "(is)?(cancell?ed|void(ed)?|refunded)"
_MOST_UNKNOWN = 10


class Statuses:
    """Reads the whole file once, since an order's status may stand on only one of its lines."""

    def __init__(self, columns: Columns, options: ReadOptions) -> None:
        self._columns, self._options = columns, options
        self._meanings = _MEANINGS | dict.fromkeys(columns.export.cancelled, CANCELLED)
        self._meanings |= {key(value): BOUGHT if how == "count" else FAILED for value, how in options.statuses.items()}
        self._seen: dict[int, dict[str, str]] = {at: {} for at in self._status_columns()}
        self._flags = {at: cell(at).str.contains("[1-9]") for at in columns.free(_CANCELLED_AT)}
        self._flags |= {at: cell(at).str.to_lowercase().is_in(YES) for at in columns.free(_IS_CANCELLED)}
        self._flags = {} if "status" in options.columns or columns.kind != "purchases" else self._flags
        self._cancelled = {
            (at, how): pl.Series(dtype=pl.String) for at in (*self._seen, *self._flags) for how in (CANCELLED, FAILED)
        }
        for rows in columns.scan() if self._cancelled else ():
            self._learn(rows)

    def __bool__(self) -> bool:
        return bool(self._cancelled)

    def _status_columns(self) -> list[int]:
        columns = self._columns
        if columns.kind != "purchases" or "status" in self._options.columns:
            return [at for role, at in columns.roles.items() if role == "status"]
        telling = [
            at
            for at in columns.free(_PERHAPS_STATUS)
            if any(self._meaning(value) not in (None, BOUGHT) for value in columns.values(at).unique())
        ]
        return columns.free(_STATUS) + telling

    def _meaning(self, value: str) -> str | None:
        return self._meanings.get(key(value)) or self._meanings.get(key(value.lower().removeprefix("wc-")))

    def _learn(self, rows: pl.DataFrame) -> None:
        for at, seen in self._seen.items():
            values = rows[str(at)].drop_nulls().unique(maintain_order=True)
            if unknown := [value for value in values if self._meaning(value) is None]:
                raise self._question(at, unknown)
            seen |= {value: self._meaning(value) or BOUGHT for value in values}
        for (at, how), orders in self._cancelled.items():
            orders.append(
                rows.filter(self._own(at) == how)
                .with_columns(order=self._columns.cell("order"))["order"]
                .drop_nulls()
                .unique()
            )

    def _question(self, at: int, unknown: list[str]) -> Ambiguous:
        listed = ", ".join(repr(value[:60]) for value in unknown[:_MOST_UNKNOWN])
        name = self._columns.names[at]
        if len(unknown) > _MOST_UNKNOWN or not key(unknown[0]):
            return Ambiguous(f"{name!r} is named like a status, but holds {listed} and more.", "columns", ["status="])
        answered = [f"{key(value)}={how}" for value, how in self._options.statuses.items()]
        choices = [",".join([*answered, f"{key(unknown[0])}={how}"]) for how in ("count", "skip")]
        problem = f"{name!r} has values whose meaning is not known: {listed}. Is {unknown[0][:60]!r} a purchase?"
        return Ambiguous(problem, "statuses", choices)

    def _own(self, at: int) -> pl.Expr:
        """What the line's own cell says. A credit line says nothing: it is a return, unless its order is cancelled."""
        if at in self._flags:
            own = pl.when(self._flags[at]).then(pl.lit(CANCELLED)).when(cell(at).is_not_null()).then(pl.lit(BOUGHT))
        else:
            own = cell(at).replace_strict(self._seen[at], default=None, return_dtype=pl.String)  # type: ignore[assignment]
        is_credit = self._columns.cell("quantity").str.contains(r"^[-−(]|-$").fill_null(False)
        return pl.when(~(is_credit & own.is_in([CANCELLED, FAILED]))).then(own)

    def meaning(self) -> pl.Expr:
        """Each line's, or null if it is an ordinary purchase."""
        order = self._columns.cell("order")
        each = [
            pl.coalesce(self._own(at), pl.when(order.is_in(orders.implode())).then(pl.lit(how)))
            for (at, how), orders in self._cancelled.items()
        ]
        said = (
            pl.when(one == meaning).then(pl.lit(meaning))
            for meaning in (NO_PURCHASE, CANCELLED, FAILED, RETURNED)
            for one in each
        )
        return pl.coalesce(*said, NO_TEXT)
