"""Who has refused marketing, by the customers table and by their orders."""

from collections.abc import Collection

import polars as pl
from sqlalchemy.orm import Session

from app.formats.read.headings import key, reads_as
from app.formats.read.values import NO, YES
from app.services.datasets.attributes import Owners, read_rows
from app.services.datasets.views import BUYERS, TableView

_CHANNEL = "(customer|buyer|is|has)?(e?mail(ing)?|postal|post|directmail|catalog(ue)?|marketing|newsletter)*"
_ACCEPTS = (
    f"(customer|buyer)?(accepts?|allows?|wants){_CHANNEL}|"
    f"{_CHANNEL}(opt(ed)?in|consent|permission|subscribed)(status|state)?|"
    "(emailsubscription|(email|postal)?marketing|newsletter(subscription)?)(status|state|ok|allowed)?|"
    "mailable|werbung|werbeerlaubnis"
)
_REFUSES = (
    f"{_CHANNEL}(opt(ed)?out|unsubscribed?){_CHANNEL}(at|on|date)?|"
    "(donot|dont|no)(mail(ing)?|post|contact|market(ing)?|solicit)|donotemail|werbesperre"
)
_NO = [
    *NO,
    "unsubscribed",
    "notsubscribed",
    "optout",
    "optedout",
    "refused",
    "declined",
    "denied",
    "withdrawn",
    "redacted",
]
_YES = [*YES, "subscribed", "optin", "optedin", "accepted", "granted"]
_NO_ANSWERS = pl.DataFrame(schema={"owner_key": pl.Int32, "shown_at": pl.Int32, "refuses": pl.Boolean})


def is_consent(heading: str) -> bool:
    return reads_as(heading, f"{_ACCEPTS}|{_REFUSES}")


def consent_columns(session: Session, view: TableView, ignored: Collection[str] = ()) -> dict[str, list[str]]:
    """By table, without those that have none."""
    other = set(map(key, ignored))
    found = {table: view.of(table).extra_columns(session) for table in ("users", BUYERS)}
    found = {
        table: [name for name in names if is_consent(name) and key(name) not in other] for table, names in found.items()
    }
    return {table: names for table, names in found.items() if names}


def refusing(session: Session, view: TableView, columns: dict[str, list[str]], owners: Owners) -> pl.Series:
    """The keys of those whose latest answer in some column is no.

    A refusal on an order is lifted by a yes in a customers table that was imported later. The reverse does not hold,
    since that table has no dates, and may well be newer than the order.
    """
    answers = {"users": _NO_ANSWERS, BUYERS: _NO_ANSWERS}
    for table, names in columns.items():
        rows = read_rows(session, view.of(table), owners, names)
        answers[table] = pl.concat(_latest_answers(rows, name) for name in names)
    agreed = answers["users"].filter(~pl.col("refuses")).group_by("owner_key").agg(agreed_at=pl.max("shown_at"))
    on_orders = answers[BUYERS].join(agreed, on="owner_key", how="left")
    standing = on_orders.filter(pl.col("shown_at") > pl.col("agreed_at").fill_null(0)).drop("agreed_at")
    return pl.concat([answers["users"], standing]).filter("refuses")["owner_key"].unique()


def _latest_answers(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    """A blank or unclear cell is no answer. Of two at the same time, the refusal counts."""
    cell = pl.lit(rows["extra"].struct.unnest()[name])
    word = cell.str.to_lowercase().str.replace_all(r"[\s_-]", "")
    if reads_as(name, _REFUSES):
        refuses = (
            pl.when(word.is_in(NO)).then(False).when(word.is_in(YES + _NO) | cell.str.contains(r"\d{4}")).then(True)
        )
    else:
        refuses = pl.when(word.is_in(_NO)).then(True).when(word.is_in(_YES)).then(False)
    answered = rows.with_columns(refuses=refuses).drop_nulls("refuses").sort("timestamp", "shown_at", "refuses")
    return answered.unique("owner_key", keep="last").select(_NO_ANSWERS.columns)
