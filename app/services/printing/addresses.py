"""Which of a customer's columns a mailing house needs. Any other stays in the shop unless it is named."""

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


def _any_of(words: str) -> str:
    return "|".join(words.split())


_HEADING = f"^({_any_of(_QUALIFIERS)})*({_any_of(_PARTS)})({_any_of(_PARTS)}|{_any_of(_QUALIFIERS)})*$"


def mailing_columns(columns: list[str], named: list[str]) -> list[str]:
    letters = pl.Series(columns, dtype=pl.String).str.to_lowercase().str.normalize("NFKD").str.replace_all(r"\P{L}", "")
    is_address = letters.str.contains(_HEADING)
    return [name for name, wanted in zip(columns, is_address, strict=True) if wanted or name in named]
