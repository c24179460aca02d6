"""Which items of a table are sold out, by a column that says so or by their counts."""

import polars as pl

from app.formats.read.columns import Columns
from app.formats.read.grid import cell
from app.formats.read.headings import key
from app.formats.read.values import NO, YES, number_in

SOLD_OUT = "sold_out"
_IN_STOCK = "(is)?instock|(stock|inventory)status|availability"
_OUT_OF_STOCK = "(is)?(soldout|outofstock)"
_COUNT = "(variant)?(stock|inventory)(qty|quantity|count|level)?|(qty|quantity|stock|units)(onhand|instock|available)|"
_COUNT += "onhand|qty|quantity|currentquantity.*"  # Square has a column for each location
_NONE_LEFT = f"^(?:out.?of.?stock|sold.?out|{'|'.join(NO)})$"


def is_sold_out(columns: Columns) -> pl.Expr | None:
    """None if the table says nothing of stock. The shop's own verdict beats a count, which may allow back orders."""

    def words(pattern: str) -> list[pl.Expr]:
        return [cell(at).str.to_lowercase() for at in columns.free(pattern)]

    verdicts = [*map(_is_none_left, words(_IN_STOCK))]
    verdicts += [each.is_in(YES) for each in words(_OUT_OF_STOCK)]
    if counts := [*map(_is_none_left, words(_COUNT))]:
        verdicts.append(pl.min_horizontal(counts))
    if not verdicts:
        return None
    return pl.coalesce(*verdicts, False) & ~pl.any_horizontal(False, *_unlimited(columns))


def _is_none_left(text: pl.Expr) -> pl.Expr:
    return (number_in(text) <= 0).fill_null(text.str.contains(_NONE_LEFT))


def _unlimited(columns: Columns) -> list[pl.Expr]:
    present = {key(name): cell(at).str.to_lowercase().fill_null("") for at, name in enumerate(columns.names)}
    return [
        pl.all_horizontal(present[key(heading)].is_in(values) for heading, values in case.items())
        for case in columns.export.unlimited
        if all(key(heading) in present for heading in case)
    ]
