"""Services and validators speak of the API's names. This puts their messages in the words of the console's forms."""

import re
from collections.abc import Callable

from pydantic_core import ErrorDetails

# The label of each setting that a message may name. Forms take theirs from here.
LABELS = {
    "groups": "Number of flyers",
    "method": "Method",
    "strategy": "Group strategy",
    "holdout": "Control groups",
    "holdout.single_flyer": "Control group with one flyer for all, %",
    "rules.pinned": "On every flyer",
    "rules.items.exclude": "On no flyer",
    "rules.items.only": "The list of allowed items",
    "rules.merchandise": "Allow back",
    "rules.customers": "Only customers whose…",
    "rules.customers.only": "The list of customers to mail",
    "rules.customers.exclude": "The list of customers to leave out",
    "rules.not_about_post": "Consent that does not cover post",
    "rules.never": "Never send",
    "rules.stocked": "Stock by store",
    "rules.reach": "Paid places",
    "features": "Columns to learn from",
    "target": "What to predict",
    "class": "Rank by",
    "currency": "Currency",
    "columns": "Which column is which?",
    "names": "Column names",
    "header_rows": "Lines of header",
    "separator": "Separator",
    "encoding": "Encoding",
    "sheet": "Sheet, or file in the zip",
    "date_order": "Dates",
    "decimal": "Decimal mark",
    "wide": "It has a column for each item",
    "not_rated": "Marker for a missing value",
    "statuses": "Statuses to count or skip",
    "skip_unreadable": "Skip rows that cannot be read",
    "starts": "First day",
    "ends": "Last day",
    "mode=replace": "Replace",
}
ROLES = {
    "user": "Customer",
    "item": "Item",
    "rating": "Rating",
    "quantity": "Quantity",
    "timestamp": "Time",
    "amount": "Line total",
    "image": "Picture",
    "was_price": "Was-price",
    "parent": "Variant of",
    "starts": "First day",
    "ends": "Last day",
}
_QUOTED = r"""(?<!\w)'[^']*'(?!\w)|"[^"]*\""""  # the user's own values
_NAME = r"`[^`]*`|\b(?:rules|holdout)(?:\.[a-z_]+)+"
_PHRASES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r" Set `\w+` to `[^`]*`(?: or `[^`]*`)*\.$": "",  # the answers to a question, which are buttons here
    r"`columns` to `(\w+)=`(?: for none)?": lambda found: f"“{role_label(found[1])}” to “No column”",
    r"`columns` to `(\w+)=(\d+)`": lambda found: f"“{role_label(found[1])}” to column {found[2]}",
    r"(?s) among .*\. Set `columns`, such as .* if it describes items or users\.": (
        ". If this is a file of products or customers, import it from its dataset's page. Otherwise choose the columns "
        "below, fill in `names` if the file has no header, or tick `wide`."
    ),
    r"Name (it|the \w+) in `columns`(?:, such as `[^`]*`)?": lambda found: f"Choose {found[1]} under `columns`",
    r"; or `table` if it describes items or users": ". Items and customers are imported from a dataset's page",
    r"Set `table`, or `columns` for its id": "Import it as that from the dataset's page, or choose its id here",
    r"(?:kind )?`(purchases|ratings)`": lambda found: found[1],
    r"set (?=`skip_unreadable`)": "tick ",
    r"(?<=for the )user\b": "customer",
    r"; `case_twins` has examples": "",
    r"The campaign has been changed or deleted since you read it\..*": (
        "These settings were saved elsewhere a moment ago, so yours are not saved yet. Save again."
    ),
    r"is on the suppression list(?:, and gets no flyer)?": "is listed under “Not mailed” in the removal requests",
    r"is not on the suppression list": "is not listed under “Not mailed”",
    r"A score is the chance of a hit in": "Hits are forecast for",
    r"Scores are uncalibrated: (.*), so default weights serve": lambda found: f"The choice is rough: {found[1]}",
    r"POST to its /\w+ to (\w+) one": lambda found: f"{found[1].capitalize()} one first",
}
_BY_KIND_OF_FAULT = {
    r"missing|string_too_short|string_type": "Fill this in.",
    r"too_short": "Choose at least {min_length}.",
    r"too_long": "Give at most {max_length:,}.",
    r"string_too_long": "Shorten this to {max_length:,} characters.",
    r"string_pattern_mismatch": "This holds a character that cannot be used. Type it again.",
    r"int_.*": "Give a whole number.",
    r"float_.*|finite_number": "Give a number.",
    r"date.*": "Give a date such as 2026-03-14.",
    r"greater_than_equal": "Give {ge} or more.",
    r"greater_than": "Give more than {gt}.",
    r"less_than_equal": "Give {le} or less.",
    r"literal_error|enum": "Choose one from the list.",
}


def role_label(role: str) -> str:
    return ROLES.get(role) or role.replace("_", " ").capitalize()


def named_settings(message: str) -> list[str]:
    return [each.strip("`") for each in re.findall(f"{_QUOTED}|({_NAME})", message) if each]


def reworded(message: str) -> str:
    """What is left between backticks is an example to type."""
    for pattern, plain in _PHRASES.items():
        message = re.sub(pattern, plain, message)

    def labelled(found: re.Match[str]) -> str:
        return f"“{label}”" if (label := LABELS.get(found[0].strip("`"))) else found[0]

    return re.sub(f"{_QUOTED}|{_NAME}", labelled, message)


def advice(fault: ErrorDetails) -> str:
    """What to do about one of pydantic's errors."""
    if fault["input"] in (None, "") and fault["type"] != "value_error":
        return "Fill this in."
    bounds = {
        name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in fault.get("ctx", {}).items()
    }
    for kind, sentence in _BY_KIND_OF_FAULT.items():
        if re.fullmatch(kind, fault["type"]):
            return sentence.format(**bounds)
    own = fault["msg"].removeprefix("Value error, ").removesuffix(".")
    return f"{own[:1].upper()}{own[1:]}."
