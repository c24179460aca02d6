"""Who has a postal address, and who shares one."""

from collections.abc import Mapping

import polars as pl

from app.services.datasets.addresses import address_columns, is_street
from app.services.datasets.attributes import ranges_over
from app.services.datasets.customers import read_known
from app.services.datasets.views import TableView
from app.storage.backend import Backend

PLACEHOLDERS = ["", "na", "none", "null", "unknown"]


def bare(heading: str, cells: pl.Series) -> pl.Series:
    """Without letter case, spaces and punctuation. In a street, numbers stay apart: 1/11 is not 11/1."""
    folded = cells.str.normalize("NFKC").str.to_lowercase().str.replace_all("ß", "ss")
    spaced = folded.str.replace_all(r"[^\p{L}\p{N}]+", " ")
    for _ in range(2 * is_street(heading)):  # twice, since the matches in 1 2 3 overlap
        spaced = spaced.str.replace_all(r"(\d) (\d)", "${1}/${2}")
    return spaced.str.replace_all(" ", "", literal=True).fill_null("")


def has_street(attributes: Mapping[str, pl.Series]) -> pl.Series | None:
    """Per customer. None if no column holds streets."""
    streets = [
        ~bare(name, attributes[name]).is_in(PLACEHOLDERS) for name in address_columns(attributes) if is_street(name)
    ]
    return pl.select(pl.any_horizontal(map(pl.lit, streets))).to_series() if streets else None


def households_of(columns: Mapping[str, pl.Series]) -> pl.Series:
    """Per customer, a text that is the same for all at one address. It is null for someone with no street."""
    parts = {name: bare(name, cells) for name, cells in columns.items()}
    street = parts[next(filter(is_street, parts), next(iter(parts)))]
    return pl.select(
        pl.when(~street.is_in(PLACEHOLDERS)).then(pl.concat_str(parts.values(), separator="|"))
    ).to_series()


def read_addresses(backend: Backend, view: TableView, keys: pl.Series, names: list[str]) -> pl.DataFrame:
    """The `key` of each of these customers who has a street, and as `address` a hash of the columns `names`."""
    found = []
    with backend.db.read() as session:
        for some in ranges_over(keys):
            owners, values = read_known(session, view, some, names)
            address = pl.select(
                pl.concat_str(map(bare, values, values.values(), strict=True), separator="|").hash()
            ).to_series()
            streets = has_street(values)
            assert streets is not None
            found.append(pl.DataFrame({"key": owners, "address": address}).filter(streets))
    return pl.concat(found).filter(pl.col("key").is_in(keys.implode()))
