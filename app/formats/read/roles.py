"""Decides which column plays which role, by headings and content, or raises Ambiguous."""

import polars as pl

from app.engine.types import Kind
from app.errors import BadInput
from app.formats.read.clocks import time_of_day
from app.formats.read.columns import Columns
from app.formats.read.destination import StoredIds
from app.formats.read.grid import cell
from app.formats.read.header import Header
from app.formats.read.headings import (
    DESCRIPTION,
    EMAIL,
    ITEM_NAME,
    LINE_TOTAL,
    VAGUE_VALUE,
    key,
    patterns_for,
    reads_as,
)
from app.formats.read.options import MAX_ID_LENGTH, RECEIPT_COLUMNS, Ambiguous, ReadOptions, Role, TableName
from app.formats.read.report import Form
from app.formats.read.times import has_dates

_ATTRIBUTES: tuple[Role, ...] = (*RECEIPT_COLUMNS, "sale_price", "was_price", "category", "image", "starts", "ends")
_KEPT_AS_NAMED: tuple[Role, ...] = ("status", "parent")
_DAYS: tuple[Role, ...] = ("starts", "ends")
_NO_VALUE = r"column\d+|unnamed.*|.*(id|index|age|zip|year)"


def assign_roles(columns: Columns, header: Header, options: ReadOptions, stored: StoredIds, form: Form) -> None:
    """All but the id of a table of items or users, which `matching.py` finds."""
    _take_requested(columns, options)
    if options.wide:
        _complete_wide(columns, header, options)
        return
    own_id: Role | None = None if options.table == "interactions" else id_role(options.table)
    for role, patterns in patterns_for(options.table).items():
        if role not in options.columns and patterns:
            tiers = candidates(columns, role, options.table, form)
            _take(columns, role, [tiers[0][:1]] if role == own_id and tiers else tiers, stored)
    if own_id is None:
        _complete_interactions(columns, options)
    elif own_id not in options.columns:
        columns.roles.pop(own_id, None)  # it was only kept from the other roles
    if options.table == "offers":
        _check_offers(columns, options)


def id_role(table: TableName) -> Role:
    return "user" if table == "users" else "item"


def _check_offers(columns: Columns, options: ReadOptions) -> None:
    if not {"price", "sale_price"} & set(columns.roles):
        raise BadInput(f"No column was found for the offers' price among {columns.listed()}. Name it in `columns`.")
    dates = [at for at in columns.free() if has_dates(columns.values(at), False)]
    for role in _DAYS:
        if dates and role not in {*columns.roles, *options.columns}:
            raise columns.ask(f"{columns.names[dates[0]]!r} may say when an offer {role}.", role, dates, True)


def distinct(names: list[str], reserved: tuple[str, ...] = ()) -> list[str]:
    seen = dict.fromkeys(reserved)
    for name in names:
        unique, count = name, 1
        while unique in seen:
            count += 1
            unique = f"{name} ({count})"
        seen[unique] = None
    return list(seen)[len(reserved) :]


def _take_requested(columns: Columns, options: ReadOptions) -> None:
    allowed = patterns_for(options.table)
    for role, wanted in options.columns.items():
        if role not in allowed:
            raise BadInput(f"A table of {options.table} has no role `{role}`. Its roles are {', '.join(allowed)}.")
        if not wanted:
            continue
        found = [at for at, name in enumerate(columns.names) if name == wanted]
        found = found or [at for at, name in enumerate(columns.names) if key(name) == key(wanted)]
        found = found or [at for at in range(len(columns.names)) if str(at + 1) == wanted]
        if len(found) != 1:
            raise BadInput(f"`columns` asks for {wanted!r}, but the file's columns are {columns.listed()}.")
        if role not in _ATTRIBUTES and any(at == found[0] and r not in _ATTRIBUTES for r, at in columns.roles.items()):
            raise BadInput(f"`columns` gives {wanted!r} two roles. Name a different column for each.")
        if role == "timestamp" and not _suits(columns, role, found[0]):
            raise BadInput(f"{wanted!r} holds times of day with no date. Name a column of dates as the timestamp.")
        columns.roles[role] = found[0]


def candidates(columns: Columns, role: Role, table: TableName, form: Form = "text") -> list[list[int]]:
    """The columns that may have the role, in tiers from the likeliest. An empty column has no role."""
    known, exported = columns.export.roles.get(role), form == "parquet"
    # One column can be both an item's id and its title.
    shared = [at for each, at in columns.roles.items() if {role, each} == {"item", "title"}]
    tiers = [[at] for at in columns.named(known or []) if at in shared or at in columns.free()]
    shared = [at for at in shared if role == "item" or reads_as(columns.names[at], f"{ITEM_NAME}|{DESCRIPTION}")]
    exact = [at for at in columns.free(role.replace("_", "")) if columns.names[at] == role]
    if role == "amount" and not {"quantity", "rating"} & set(columns.roles):  # it may be the quantity, which is asked
        exact = []
    canonical = exported or role in _ATTRIBUTES or columns.names[0] == role or columns.names[:2] == ["user", "item"]
    if exact and canonical and f"{role} (2)" not in ([] if exported else columns.names):
        tiers.append(exact)
    elif known != []:
        for pattern in patterns_for(table)[role]:
            found = columns.free(pattern) + [at for at in shared if reads_as(columns.names[at], pattern)]
            tiers.append(sorted({*found, *(exact if found else [])}))
    seen: set[int] = set()
    may_be_empty = role == "quantity" and form == "xlsx"  # formula errors arrive as empty cells
    for tier in tiers:
        tier[:] = [
            at
            for at in tier
            if at not in seen and (may_be_empty or not columns.is_empty(at)) and _suits(columns, role, at)
        ]
        seen.update(tier)
    return [tier for tier in tiers if tier]


def _suits(columns: Columns, role: Role, at: int) -> bool:
    if role == "timestamp":
        return time_of_day(columns, at) is None
    if role != "amount" or columns.names[at] == role or reads_as(columns.names[at], LINE_TOTAL):
        return True
    # An order's total stands on only its first line, or is repeated on each.
    order = [columns.cell("order")] if "order" in columns.roles else [columns.cell("user"), columns.cell("timestamp")]
    orders = columns.sample.group_by(each.alias(f"key {n}") for n, each in enumerate(order))
    values = orders.agg(pl.len(), values=cell(at).drop_nulls().n_unique()).filter(pl.col("len") > 1)["values"]
    return at in columns.named(columns.export.roles.get(role, [])) or 2 * (values <= 1).sum() <= len(values)


def _take(columns: Columns, role: Role, tiers: list[list[int]], stored: StoredIds) -> None:
    found, ranked = tiers[0] if tiers else [], [at for tier in tiers for at in tier]
    if role == "user" and len(found) == 1 and "0" in columns.values(found[0]):  # shops give all guests the id 0
        found = found + [at for at in columns.free(EMAIL) if at in ranked and at not in found]
    if role in ("user", "item") and len(ranked) > 1:  # later files must use the same kind of id as earlier ones
        ids = {at: columns.values(at).unique().to_list() for at in ranked}
        shares = {at: stored.count_known(role, each) / max(1, len(each)) for at, each in ids.items()}
        best = max(ranked, key=shares.__getitem__)
        if shares[best] >= 0.5 and all(shares[at] < 0.05 for at in found if at != best):
            found = [best]
    if role == "order":  # such as a receipt number, which only sales at the counter have
        found = [at for at in ranked if len(columns.values(at)) > columns.sample.height / 2] or found
    if len(found) > 1 and role not in (*_ATTRIBUTES, *_KEPT_AS_NAMED):
        raise columns.ask(f"More than one column could be the {role}.", role, found)
    if found:
        columns.roles[role] = found[0]


def _complete_interactions(columns: Columns, options: ReadOptions) -> None:
    roles = columns.roles
    if missing := [role for role in ("user", "item") if role not in roles]:
        raise BadInput(
            f"No column was found for the {' or the '.join(missing)} among {columns.listed()}. Set `columns`, such as "
            "`user=CustomerID,item=StockCode`; `names` if the file has no header; `wide` if it has a column per item; "
            "or `table` if it describes items or users."
        )
    columns.kind = columns.kind or _infer_kind(columns, options)
    if columns.kind == "ratings":
        _complete_ratings(columns)
    else:
        _complete_purchases(columns, options)
    if "timestamp" not in roles:
        dates = [
            at
            for at in columns.free()
            if has_dates(columns.values(at), reads_as(columns.names[at], ".*(date|time).*"))
            and _suits(columns, "timestamp", at)
        ]
        if dates and "timestamp" not in options.columns:
            raise columns.ask(f"The dates in {columns.names[dates[0]]!r} may be the time.", "timestamp", dates, True)
        columns.notes.append("No column was taken as the time, so the rows have none.")


def _infer_kind(columns: Columns, options: ReadOptions) -> Kind:
    roles = columns.roles
    found = {"rating", "quantity"} & set(roles)
    found = found & set(options.columns) or found
    if len(found) == 2:
        choices = [f"{role}={columns.names[roles[role]]}" for role in ("rating", "quantity")]
        raise Ambiguous("The file has both ratings and quantities.", "columns", choices)
    if not found and "quantity" not in options.columns and (vague := _unexplained_numbers(columns)):
        name = columns.names[vague[0]]
        choices = [f"rating={name}", f"quantity={name}", "quantity="]
        raise Ambiguous(f"{name!r} could hold ratings, quantities or neither.", "columns", choices)
    return "ratings" if "rating" in found else "purchases"


def _unexplained_numbers(columns: Columns) -> list[int]:
    """Return columns that may hold the value: those with a vague name, or the only one left over if it is numeric."""
    others = columns.free()
    lone = len(others) == 1 and len(columns.names) <= 4 and not reads_as(columns.names[others[0]], _NO_VALUE)
    return [
        at
        for at in columns.free(VAGUE_VALUE) or (others if lone else [])
        if columns.values(at).str.contains(r"^-?\d+([.,]\d+)?$").any()
    ]


def _complete_ratings(columns: Columns) -> None:
    quantity = columns.roles.pop("quantity", None)
    if "rating" in columns.roles:
        return
    if quantity is not None:
        raise BadInput(
            f"The file holds purchases ({columns.names[quantity]!r}), but the dataset holds ratings. "
            "Send it to a dataset of kind `purchases`, or name the rating in `columns`."
        )
    if len(values := columns.free("(event)?value")) == 1:
        columns.roles["rating"] = values[0]
        return
    raise BadInput(
        f"No column was found for the rating among {columns.listed()}. "
        "Name it in `columns`, such as `rating=Stars`, or send the file to a dataset of kind `purchases`."
    )


def _complete_purchases(columns: Columns, options: ReadOptions) -> None:
    rating = columns.roles.pop("rating", None)
    if "quantity" in columns.roles or "quantity" in options.columns:
        return
    if rating is not None:
        raise BadInput(
            f"The file holds ratings ({columns.names[rating]!r}), but the dataset holds purchases. Send it to a "
            "dataset of kind `ratings`, or set `columns` to `quantity=` to count each row as one purchase."
        )
    if vague := _unexplained_numbers(columns):
        raise columns.ask(f"{columns.names[vague[0]]!r} may or may not be the quantity.", "quantity", vague, True)
    columns.notes.append("No column was taken as the quantity, so each row counts as one unit.")


def _complete_wide(columns: Columns, header: Header, options: ReadOptions) -> None:
    if options.table != "interactions" or set(options.columns) - {"user", "timestamp"}:
        raise BadInput("`wide` is for interactions, and `columns` can then name only the user and the timestamp.")
    columns.kind = columns.kind or "ratings"
    if "timestamp" not in options.columns:
        _take(columns, "timestamp", [columns.free("timestamp|date")], StoredIds())
    if "user" not in options.columns:
        _take(columns, "user", candidates(columns, "user", "interactions"), StoredIds())
        columns.roles.setdefault("user", 1 if columns.roles.get("timestamp") == 0 else 0)
    for at, name in enumerate(header.names):
        if at in columns.roles.values():
            continue
        item = name if header.present or options.names else str(len(columns.extras) + 1)
        if not item or item in columns.extras or len(item) > MAX_ID_LENGTH:
            raise BadInput(f"Column {at + 1} needs an item id of its own, of at most {MAX_ID_LENGTH} characters.")
        columns.extras[item] = at
    if not columns.extras:
        raise BadInput(f"A wide sheet needs a column per item, but the file has only {columns.listed()}.")


def name_extras(columns: Columns, options: ReadOptions) -> None:
    meant = {role: at for role, at in columns.roles.items() if role in _ATTRIBUTES}
    taken = {at for role, at in columns.roles.items() if role not in _KEPT_AS_NAMED}
    # Extras may not take these names: exports use them for fixed columns, and a role's name implies that role.
    value = "rating" if columns.kind == "ratings" else "quantity"
    exported = (
        ("user", "item", value, "timestamp", *RECEIPT_COLUMNS)
        if options.table == "interactions"
        else (id_role(options.table),)
    )
    reserved = tuple({*exported, *meant, *(role for role in options.columns if role in _ATTRIBUTES)})
    others = [
        at
        for at, name in enumerate(columns.names)
        if at not in taken and not (name in reserved and columns.is_empty(at))
    ]
    stored = dict(zip(distinct([columns.names[at] for at in others], reserved), others, strict=True))
    columns.extras = dict(sorted([*meant.items(), *stored.items()], key=lambda pair: pair[1]))


def note_decimal_ids(columns: Columns) -> None:
    for role in ("user", "item"):
        if role in columns.roles and (ids := columns.values(columns.roles[role])).str.contains(r"^\d+\.0$").any():
            example = ids.filter(ids.str.ends_with(".0"))[0]
            columns.notes.append(f"Ids stay as written: the {role} {example} is not the {role} {example[:-2]}.")
