"""Numbers from text, as people and spreadsheets write them."""

import re

import polars as pl

from app.formats.read.options import DecimalMark

# Matches numbers such as 1,234 and 1.234, whose mark could be a decimal mark or a thousands separator.
AMBIGUOUS_NUMBER = r"^[-+−(]?[1-9]\d{0,2}[.,]\d{3}[-)]?$"


def to_numbers(text: pl.Series, decimal: DecimalMark | None) -> pl.Series:
    """Parse to finite Float64 values, or null. If `decimal` is None, it is inferred from the cells."""
    decimal = decimal or infer_decimal(text) or "."
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count() or (decimal == "," and text.str.contains(".", literal=True).any()):
        numbers = normalised(text, decimal).cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def normalised(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Rewrite numbers in the form -1234.5, and other text as null."""
    point, group = re.escape(decimal), "[. '’]" if decimal == "," else "[, '’]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    number = rf"^[-+]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][-+]?[0-9]+)?$"
    plain = pl.first().str.normalize("NFKC").str.strip_chars()
    signed = plain.str.replace("^[−–]", "-").str.replace(r"^(?:\((.+)\)|(.+)-)$", "-${1}${2}")
    respelled = pl.first().str.replace_all(group, "").str.replace(decimal, ".", literal=True)
    return text.to_frame().select(signed).select(pl.when(pl.first().str.contains(number)).then(respelled)).to_series()


def infer_decimal(text: pl.Series) -> DecimalMark | None:
    """Return the decimal mark with which more of the cells parse as numbers, or None for a tie."""
    marked = text.filter(text.str.contains("[.,]")).unique()
    lead = normalised(marked, ",").null_count() - normalised(marked, ".").null_count()
    return None if lead == 0 else "." if lead > 0 else ","
