"""The one address to which a customer's piece goes, where a dataset has several for each customer."""

import re

import polars as pl

from app.formats.read.columns import NO_TEXT
from app.services.datasets.addresses import POST_TO, is_address, is_street, letters

# The first pattern that is found in a heading's letters tells which part it is.
_PARTS = {
    "company": "company|firma|societe",
    "postcode": "zip|post(al)?code|postal$|plz|postleitzahl|eircode|cod(e|igo)postal|^cap$",
    "country": "country|(?<!bundes)land|pays|pais",
    "region": "county|state|provinc|region|bundesland",
    "city": "city|town|^(wohn)?ort|stadt|ville|plaats|ciudad|citta",
    "honorific": "salutation|honorific|title|anrede|titel|civilite|aanhef|prefix",
    "first": "first|given|middle|forename|initials|vorname|prenom|voornaam|tussenvoegsel",
    "last": "last|family|surname|nachname|achternaam|apellido|cognome|suffix",
    "house": "house|building|hausn|huisnummer|street(number|no|nr)",
}
_NAME = "name|naam|nom|recipient|addressee"
_SIDES = {"billing": "bill", "shipping": "ship|deliver"}


def addresses_in(columns: list[str]) -> list[list[str]]:
    """The columns of each address. Billing comes before shipping, since a parcel may have been a gift."""
    sides: dict[str, list[str]] = {"": [], "billing": [], "shipping": []}
    for name in filter(is_address, columns):
        sides[_side(name)].append(name)
    with_street = [names for names in sides.values() if any(map(is_street, names))]
    return [names for names in with_street if {"city", "postcode"} & set(map(part_of, names))] or with_street


def post_to(tables: list[pl.DataFrame]) -> dict[str, pl.Series]:
    """Each customer's first address that has a street, whole. The tables have the same customers in their rows."""
    found = [_parts(table, names) for table in tables for names in addresses_in(table.columns)]
    chosen = found[-1]
    for address in reversed(found[:-1]):
        has_street = address["street"].is_not_null()
        chosen = pl.DataFrame(column.zip_with(has_street, chosen[column.name]) for column in address)
    # A name may stand apart from the address, or in another table.
    apart = [
        _parts(table, [name for name in table.columns if not _side(name)])["name"] for table in tables if table.width
    ]
    name = pl.coalesce("name", *apart, *(each["name"] for each in found))
    return dict(zip(POST_TO, chosen.with_columns(name), strict=True))


def _side(heading: str) -> str:
    return next((side for side, sign in _SIDES.items() if re.search(sign, letters(heading))), "")


def part_of(heading: str) -> str:
    word = letters(heading)
    if part := next((part for part, pattern in _PARTS.items() if re.search(pattern, word)), None):
        return part
    if is_street(heading) and not re.search(r"(?<![0-9&])[2-9]|zusatz", heading.lower()):
        return "street"
    return "name" if re.search(_NAME, word) else "more"


def _parts(table: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """In the order of `POST_TO`."""

    def of(*parts: str) -> list[str]:
        return [name for name in columns if part_of(name) in parts]

    def first(part: str) -> pl.Expr:
        # Shopify's `Street` is its `Address1` and `Address2` together.
        return pl.coalesce(*map(pl.col, sorted(of(part), key=lambda name: "1" not in name)), NO_TEXT)

    def beside_name(part: str) -> list[pl.Expr]:
        is_in_name = (first("name").str.contains(pl.col(name), literal=True).fill_null(False) for name in of(part))
        return [pl.when(~each).then(pl.col(name)) for each, name in zip(is_in_name, of(part), strict=True)]

    line = [name for name in columns if name in of("house") or name in of("street")[:1]]
    name = _joined([*beside_name("first"), first("name"), *beside_name("last")], " ")
    parts = {
        "name": pl.when(name.is_not_null()).then(_joined([*beside_name("honorific"), name], " ")),
        "company": first("company"),
        "street": _joined([first("street") if each in of("street") else pl.col(each) for each in line], " "),
        "more": _joined([*map(pl.col, of("more"))], ", "),
        **{part: first(part) for part in ("city", "region", "postcode", "country")},
    }
    return table.with_columns(**parts).select(list(parts))


def _joined(parts: list[pl.Expr], separator: str) -> pl.Expr:
    return pl.concat_str(*parts, NO_TEXT, separator=separator, ignore_nulls=True).replace("", None)
