"""Which of a customer's columns a mailing house needs. Any other stays in the shop unless it is named."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import polars as pl

# A heading is a name or part of an address if it is made of these words alone, with at least one of the first list.
_PARTS = (
    "name surname forename initials salutation honorific title recipient addressee attention attn careof company "
    "address addr add line unit co shipto eircode "
    "street road house building flat apartment apt suite pobox city town village suburb locality district "
    "county state province region country zip postcode postalcode postal "
    "anrede titel vorname nachname firma adresse anschrift strasse straße str hausnummer hausnr plz postleitzahl "
    "postfach ort wohnort stadt bundesland land "
    "civilite prenom nom societe rue codepostal ville pays "
    "aanhef voornaam tussenvoegsel achternaam naam adres straat huisnummer woonplaats plaats "
    "nombre apellido apellidos direccion calle codigopostal ciudad provincia pais "
    "nome cognome indirizzo cap citta"
)
_QUALIFIERS = (
    "first last middle given family full prefix suffix customer cust client member contact kunde kunden "
    "billing bill shipping ship to delivery mailing home default post code number no nr iso zusatz"
)
_OF_PEOPLE = (
    "name surname forename initials salutation honorific title recipient addressee attention attn careof "
    "anrede titel vorname nachname civilite prenom nom aanhef voornaam tussenvoegsel achternaam naam "
    "nombre apellido apellidos nome cognome"
)
_STREET = "street|road|addr|pobox|str|postfach|adres|anschrift|rue|direccion|calle|indirizzo"
_NOT_STREET = "city|country|province|state|zip|post(al)?code|company|district|addressee"
_OF_GOODS, _UNCLEAR = (
    "title unit line add co flat cap",
    " name state region nom naam nome nombre company building house",
)
# What the list carries in place of a customer's several addresses.
POST_TO = [
    f"Post to {part}" for part in ("name", "company", "street", "street 2", "city", "region", "postcode", "country")
]


def _any_of(words: str) -> str:
    return "|".join(words.split())


_HEADING = f"^({_any_of(_QUALIFIERS)})*({_any_of(_PARTS)})({_any_of(_PARTS)}|{_any_of(_QUALIFIERS)})*$"


def letters(heading: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", heading.lower())))


@lru_cache(4096)
def is_address(heading: str) -> bool:
    return len(heading) < 80 and bool(pl.Series([letters(heading)]).str.contains(_HEADING)[0])


def is_street(heading: str) -> bool:
    """Whether it is a part without which nothing can be delivered."""
    return (
        is_address(heading)
        and bool(re.search(_STREET, letters(heading)))
        and not re.search(_NOT_STREET, letters(heading))
    )


def _is_place(heading: str) -> bool:
    """Whether it is part of an address, and not of a person's name."""
    name = f"({_any_of(_QUALIFIERS)})*({_any_of(_OF_PEOPLE)})({_any_of(_OF_PEOPLE)}|{_any_of(_QUALIFIERS)})*"
    return is_address(heading) and not re.fullmatch(name, letters(heading))


def address_columns(columns: Iterable[str]) -> list[str]:
    """The mailing list's columns that say where a customer lives. There are none unless one holds streets."""
    names = list(filter(_is_place, mailing_columns(list(columns), [])))
    return names if any(map(is_street, names)) else []


def on_orders(columns: list[str]) -> list[str]:
    """On an order's line, a `Name` or a `State` may well be the item's or the order's, unless a street is beside it."""
    unclear = _OF_GOODS if any(map(is_street, columns)) else _OF_GOODS + _UNCLEAR
    return [
        name
        for name in columns
        if is_address(name) and not re.fullmatch(f"({_any_of(unclear)})+({_any_of(_QUALIFIERS)})*", letters(name))
    ]


def mailing_columns(columns: list[str], named: list[str]) -> list[str]:
    address = POST_TO if set(POST_TO) <= set(columns) else list(filter(is_address, columns))
    return [name for name in columns if name in address or name in named]
