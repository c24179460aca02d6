"""Reads a heading by its words, to tell which role its column may have."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache

from app.formats.read.options import ReadOptions, Role, TableName

# A pattern is tried on a heading's letters (`itemid`) and its words (`item id`), with and without a unit at its end.
_ID = "(id|no|nr|num|number|code|key|ref|uuid)"
_PERSON = "(user|customer|cust|client|member|shopper|buyer|reviewer|visitor|respondent|household|hshd)"
_GOODS = "((line)?item|product|prod|article|variant|listing|movie|film|book|place|restaurant|business)"
_SALE = "(order|invoice|transaction|trans|txn|receipt|basket|purchase|sales?)"
_EVENT = f"({_SALE}|ordered|purchased|sold|placed|created|rating|rated|review|event|visit|unix|utc|local)"
_NOT_GOODS = f"({_PERSON}|{_SALE}|store|shop|branch|location|till|device|session|row|line|event|category|brand|"
_NOT_GOODS += "department|supplier|vendor|seller|manufacturer|employee|staff|payment|tax|campaign|parent|group|type)"
_OTHER_ID = rf"(?!{_NOT_GOODS} )[a-z]+ id"  # of goods that no list has, such as `artistID`
EMAIL = f"({_PERSON}|billing|contact)?email(address)?(billing)?"
ITEM_NAME = f"{_GOODS}(name|title)|title"
DESCRIPTION = f"{_GOODS}?desc(ription)?"
ANY_ID = f".*({_ID}|#)"
VAGUE_VALUE = "(event)?value|amount|weight|.*(qty|quantit).*"  # a rating, a quantity or money
LINE_TOTAL = "((order)?line(item)?|row|item)(total|subtotal|amount|value)|sales(value|amount)|extended(price|amount)"
_DAY = "(date)?(valid|offer|promo(tion)?|sale)?(price)?({})(date|day|at|on)?"
_SOME_TOTAL = "(total|net|gross)(price|amount|sales|spent|spend|paid)|(sub)?total|sales|revenue|spend"

# For each role, patterns from the most to the least certain.
_PATTERNS: dict[Role, list[str]] = {
    "user": [
        f"{_PERSON}+{_ID}|uid|customer#|customeruser",
        _PERSON,
        EMAIL,
        f"(loyalty|club|membership|card|account)+{_ID}|(loyalty|club)?card|.+ {_PERSON} {_ID}",
        "username|customername",
    ],
    "item": [
        f"{_GOODS}{_ID}|iid|{_GOODS}?(sku|asin|isbn)|(sku|stock){_ID}",
        ".+ (sku|asin|isbn)",
        _GOODS,
        "(ean|upc|gtin|plu)(13|code)?|barcode|handle",
        ITEM_NAME,
        _OTHER_ID,
        DESCRIPTION,
    ],
    "rating": ["(star|user|book|overall)?ratings?|stars|(review)?score|overall"],
    "quantity": [
        "((line)?item|product|ordered|order|net)?(quantity|qty)(ordered|sold)?|units(sold)?",
        "count|pieces|pcs|menge|anzahl|aantal|quantit[eé]|cantidad",
    ],
    "timestamp": [
        f"{_EVENT}*(timestamp|datetime)(utc|ms)?|unix(review)?time|eventtime",
        f"{_EVENT}*(date|dt|dat)(utc)?|{_EVENT}+(at|on)|date(of)?{_EVENT}+",
        f"{_EVENT}*(time|ts|day)|datum|fecha|created|paid(at|date)|datepaid",
    ],
    "order": [f"order({_ID}|#)", f"{_SALE}({_ID}|#)", "order(name)?|invoice|transaction|receipt|basket"],
    "title": [ITEM_NAME, _GOODS, DESCRIPTION],
    "price": [
        f"({_GOODS}|unit)?price|price(each|perunit)",
        "(regular|retail|selling|list|normal|shelf)price",
    ],
    "amount": [LINE_TOTAL, _SOME_TOTAL],
}
_OF_ITEMS: dict[Role, list[str]] = {
    "item": [f"id|{_PATTERNS['item'][0]}", *_PATTERNS["item"][1:4], f"{ITEM_NAME}|{_OTHER_ID}"],
    "title": [ITEM_NAME, "name", _GOODS, DESCRIPTION],
    "price": _PATTERNS["price"],
    "sale_price": ["(sale|special|offer|promo|discounted)price"],
    "was_price": ["(was|old|original|previous|compareat)price|was|compareat"],
    "category": [
        f"{_GOODS}?(category|categories|genres?)(name|l1)?",
        "producttype|commodity(desc)?",
        "department",
    ],
    "image": [f"({_GOODS}|main)?(images?|picture|photo)(url|src|link|1)?|thumbnail"],
    "parent": ["parent(sku|id)?"],
}


@cache
def patterns_for(table: TableName) -> dict[Role, list[str]]:
    """A table's roles and their patterns, in the order in which the roles claim columns."""
    if table == "users":
        return {"user": [f"id|{_PATTERNS['user'][0]}", *_PATTERNS["user"][1:]]}
    if table == "offers":
        days: dict[Role, list[str]] = {
            "starts": [_DAY.format("starts?|from|begins?")],
            "ends": [_DAY.format("ends?|to|until|expires?")],
        }
        return {role: each for role, each in _OF_ITEMS.items() if role != "parent"} | days
    # What a line's `Item Cost` gives is what was paid. In a table of items it is the shop's own cost.
    paid: dict[Role, list[str]] = {"price": [*_PATTERNS["price"], "itemcost|saleprice"], "status": []}
    return _OF_ITEMS if table == "items" else _PATTERNS | paid


def key(name: str) -> str:
    """A column's name without case, spacing or punctuation."""
    return re.sub(r"[^\w#]|_", "", unicodedata.normalize("NFKC", name).casefold()).lstrip("#")


@lru_cache(4096)
def _spellings(name: str) -> set[str]:
    names = {name, re.sub(r"[(\[][^(\[]*[)\]]\s*$|[ _-](EUR|USD|GBP|eur|usd|gbp)$", "", name)}
    words = (re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", each) for each in names)
    return {*map(key, names), *(" ".join(each).casefold() for each in words)}


def reads_as(name: str, pattern: str) -> bool:
    return len(name) < 80 and any(re.fullmatch(pattern, each) for each in _spellings(name))


def count_known(cells: Iterable[str | None], options: ReadOptions) -> int:
    """Count the distinct cells that are known column names, or that the options mention."""
    given = {key(name) for name in (*options.columns.values(), *options.names) if not name.isdigit()} - {""}
    words = {cell for cell in cells if cell and len(cell) < 80 and not cell.isdigit()}
    return sum(1 for word in words if _spellings(word) & given or reads_as(word, _familiar(options.table)))


@cache
def _familiar(table: TableName) -> str:
    return "|".join(each for patterns in patterns_for(table).values() for each in patterns if each != _SOME_TOTAL)
