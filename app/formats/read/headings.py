"""The names that exports give to each role's column."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from app.formats.read.options import ReadOptions, Role, TableName


def _ids(nouns: str) -> set[str]:
    return {noun + suffix for noun in nouns.split() for suffix in ("id", "no", "nr", "number", "code", "key", "ref")}


def _words(text: str) -> set[str]:
    return set(text.split())


_PEOPLE = "user customer cust client member shopper buyer reviewer visitor respondent"
_GOODS = "item product prod article movie film book place restaurant business"
_USER_IDS = _ids(_PEOPLE) | _words("uid customer# customeruser customeruserid")
_ITEM_IDS = _ids(_GOODS) | _words("iid sku stockcode asin isbn lineitemsku itemsku productsku variantsku")
_ITEM_NAMES = _words("lineitemname itemname productname producttitle itemtitle movietitle booktitle")
EMAILS = _words("email emailaddress customeremail useremail billingemail emailbilling billingemailaddress")
# Columns with these names may hold a rating, a quantity or money.
VAGUE_VALUES = _words("value eventvalue amount weight")

# For each role, sets of names from the most to the least certain. Only the first set with a match is used.
_NAMES: dict[Role, list[set[str]]] = {
    "user": [_USER_IDS, _words(_PEOPLE), EMAILS, _words("username customername")],
    "item": [_ITEM_IDS, _words(_GOODS), _words("ean upc gtin barcode handle"), _ITEM_NAMES | {"title"}],
    "rating": [_words("rating ratings stars score starrating userrating bookrating reviewscore overall overallrating")],
    "quantity": [
        _words("quantity qty units lineitemquantity itemquantity productquantity quantityordered orderedquantity")
        | _words("qtyordered orderqty orderquantity quantitysold qtysold unitssold netquantity"),
        _words("count pieces pcs menge anzahl aantal quantité quantite cantidad"),
    ],
    "timestamp": [
        _words("timestamp datetime unixtime unixtimestamp unixreviewtime eventtime"),
        _words("date orderdate invoicedate purchasedate transactiondate saledate ratingdate reviewdate")
        | _words("createdat datecreated ordercreatedat orderedat purchasedat ratedat"),
        _words("time ts datum fecha created day paidat paiddate datepaid"),
    ],
    "order": [
        _ids("order invoice transaction receipt basket") | _words("order# invoice#"),
        _words("order invoice transaction receipt basket ordername"),
    ],
    "title": [_ITEM_NAMES | {"title"}, _words(_GOODS), _words("description itemdescription productdescription")],
    "price": [
        _words("price unitprice lineitemprice itemprice productprice variantprice priceeach priceperunit"),
        _words("regularprice retailprice sellingprice listprice"),
    ],
    "amount": [_words("linetotal lineamount linevalue rowtotal salesvalue salesamount extendedprice")],
    "category": [
        _words("category categories genre genres productcategory itemcategory categoryname categoryl1"),
        _words("producttype department"),
    ],
    "image": [_words("image images imageurl imagesrc imagelink picture photo thumbnail")],
}


@cache
def names_for(table: TableName) -> dict[Role, list[set[str]]]:
    """Return a table's roles and their names, in the order in which the roles claim columns."""
    if table == "interactions":
        # On an order's line, WooCommerce's `Item Cost` is what was paid. In a table of items it is the shop's own cost.
        names: dict[Role, list[set[str]]] = {**_NAMES, "price": [*_NAMES["price"], {"itemcost"}]}
        return {role: sets for role, sets in names.items() if role not in ("category", "image")}
    role: Role = "item" if table == "items" else "user"
    ids, *others = _NAMES[role]
    own: dict[Role, list[set[str]]] = {role: [ids | {"id"}, *others]}
    if table == "users":
        return own
    titles, *lesser = _NAMES["title"]
    own["title"] = [titles, {"name"}, *lesser]
    return own | {role: sets for role, sets in _NAMES.items() if role in ("price", "category", "image")}


def key(name: str) -> str:
    """A column's name without case, spacing or punctuation."""
    return re.sub(r"[^\w#]|_", "", unicodedata.normalize("NFKC", name).casefold()).lstrip("#")


def spellings(name: str) -> set[str]:
    """Return a name's keys with and without a trailing unit, so that `Price (EUR)` matches `price`."""
    return {key(name), key(re.sub(r"[(\[][^(\[]*[)\]]\s*$", "", name))}


def count_known(cells: Iterable[str | None], options: ReadOptions) -> int:
    """Count the distinct cells that are known column names, or that the options mention."""
    given = {key(name) for name in (*options.columns.values(), *options.names) if not name.isdigit()} - {""}
    words = {cell for cell in cells if cell and len(cell) < 80 and not cell.isdigit()}
    return sum(1 for keys in map(spellings, words) if keys & given or keys & _familiar(options.table))


@cache
def _familiar(table: TableName) -> set[str]:
    return {name for sets in names_for(table).values() for names in sets for name in names}
