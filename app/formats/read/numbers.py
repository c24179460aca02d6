"""Numbers from text, as people and spreadsheets write them."""

import re

import polars as pl

from app.formats.read.options import DecimalMark

# 1,234 and 1.234 are a little over one or a little over a thousand.
EITHER_WAY = r"^[-+−(]?[1-9]\d{0,2}[.,]\d{3}[-)]?$"


def to_numbers(text: pl.Series, decimal: DecimalMark | None) -> pl.Series:
    """Finite Float64 values, or null. Without a decimal mark, the one that the cells show is used."""
    decimal = decimal or decimal_shown(text) or "."
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count() or (decimal == "," and text.str.contains(".", literal=True).any()):
        numbers = plain(text, decimal).cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def plain(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Numbers respelled as -1234.5, and null for other text."""
    point, group = re.escape(decimal), "[. '’]" if decimal == "," else "[, '’]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    number = rf"^[-+]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?$"
    signed = (
        pl.first()
        .str.normalize("NFKC")
        .str.strip_chars()
        .str.replace(r"^[−–]", "-")
        .str.replace(r"^(?:\((.+)\)|(.+)-)$", "-${1}${2}")
    )
    respelled = pl.first().str.replace_all(group, "").str.replace(decimal, ".", literal=True)
    return text.to_frame().select(signed).select(pl.when(pl.first().str.contains(number)).then(respelled)).to_series()


def decimal_shown(text: pl.Series) -> DecimalMark | None:
    """The mark under which more of the cells are numbers, if there is one."""
    marked = text.filter(text.str.contains("[.,]")).unique()
    lead = plain(marked, ",").null_count() - plain(marked, ".").null_count()
    return None if lead == 0 else "." if lead > 0 else ","
