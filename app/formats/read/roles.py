"""Decides which column plays which role, or raises Ambiguous."""

import re
from dataclasses import dataclass, field

import polars as pl

from app.engine.types import Kind
from app.errors import BadInput
from app.formats.read.grid import Grid
from app.formats.read.header import Header
from app.formats.read.headerless import usual_names
from app.formats.read.headings import EMAILS, VAGUE_VALUES, key, names_for, spellings
from app.formats.read.options import MAX_ID_LENGTH, RECEIPT_COLUMNS, Ambiguous, ReadOptions, Role

_ATTRIBUTES: tuple[Role, ...] = ("order", "title", "price", "amount", "category", "image")
_NO_VALUE = re.compile(r"^column\d+$|^unnamed|(id|index|age|zip|year)$")


@dataclass
class Columns:
    names: list[str]
    sample: pl.DataFrame  # the cells of the first rows
    kind: Kind | None
    roles: dict[Role, int] = field(default_factory=dict)
    extras: dict[str, int] = field(default_factory=dict)  # by stored name; in a wide sheet, the items
    notes: list[str] = field(default_factory=list)

    def values(self, position: int) -> pl.Series:
        return self.sample.to_series(position).drop_nulls()

    def free(self, wanted: set[str]) -> list[int]:
        """Return the columns that have one of these names and no role yet."""
        taken = set(self.roles.values())
        return [at for at, name in enumerate(self.names) if at not in taken and spellings(name) & wanted]

    def mentioning(self, pattern: str) -> list[int]:
        return self.free({key(name) for name in self.names if re.search(pattern, key(name))})

    def listed(self) -> str:
        return ", ".join(repr(name[:60]) for name in self.names[:30]) + (", ..." if len(self.names) > 30 else "")

    def ask(self, problem: str, role: Role, positions: list[int], or_none: bool = False) -> Ambiguous:
        names = [self.names[at] for at in positions]
        labels = [str(at + 1) if "," in name else name for at, name in zip(positions, names, strict=True)]
        return Ambiguous(problem, "columns", [f"{role}={label}" for label in labels + [""] * or_none])


def assign_roles(grid: Grid, header: Header, options: ReadOptions, kind: Kind | None) -> Columns:
    columns = Columns([], header.sample.drop("line", "fault"), kind)
    names = header.names
    by_position = any(name.isdigit() or key(name).startswith("column") for name in options.columns.values())
    if not (header.present or options.names or options.wide or by_position):
        names = usual_names(columns.sample, grid.separator, options, kind)
        columns.notes.append(f"The file has no header, so its columns were taken as {', '.join(names)}.")
    columns.names = _distinct([name or f"column {at}" for at, name in enumerate(names, 1)])
    _take_requested(columns, options)
    if options.wide:
        _complete_wide(columns, header, options)
        return columns
    for role, sets in names_for(options.table).items():
        if role not in options.columns:
            _take_by_name(columns, role, sets, exported=grid.form == "parquet")
    if options.table == "interactions":
        _complete_interactions(columns, options)
    else:
        _complete_attributes(columns, options)
    _name_extras(columns, options)
    _note_decimal_ids(columns)
    return columns


def _distinct(names: list[str], reserved: tuple[str, ...] = ()) -> list[str]:
    seen = dict.fromkeys(reserved)
    for name in names:
        unique, count = name, 1
        while unique in seen:
            count += 1
            unique = f"{name} ({count})"
        seen[unique] = None
    return list(seen)[len(reserved) :]


def _take_requested(columns: Columns, options: ReadOptions) -> None:
    allowed = names_for(options.table)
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
        columns.roles[role] = found[0]


def _take_by_name(columns: Columns, role: Role, sets: list[set[str]], exported: bool) -> None:
    found = _candidates(columns, role, sets, exported)
    if len(found) > 1 and role not in _ATTRIBUTES:
        raise columns.ask(f"More than one column could be the {role}.", role, found)
    if found:
        columns.roles[role] = found[0]


def _candidates(columns: Columns, role: Role, sets: list[set[str]], exported: bool) -> list[int]:
    exact = [at for at in columns.free({role}) if columns.names[at] == role]
    if role == "amount" and not {"quantity", "rating"} & set(columns.roles):  # it may be the quantity, which is asked
        exact = []
    canonical = exported or role in _ATTRIBUTES or columns.names[0] == role or columns.names[:2] == ["user", "item"]
    if exact and canonical and f"{role} (2)" not in ([] if exported else columns.names):
        return exact
    ranked = [found for names in sets if (found := columns.free(names))]
    # A shop that keeps no SKUs still exports the empty column.
    in_use = [used for found in ranked if (used := [at for at in found if columns.values(at).len()])]
    best = (in_use if role in ("item", "title") and in_use else ranked or [[]])[0]
    if role == "user" and len(best) == 1 and "0" in columns.values(best[0]):  # WooCommerce gives all guests the id 0
        best = best + columns.free(EMAILS)
    return sorted({*best, *exact})


def _complete_interactions(columns: Columns, options: ReadOptions) -> None:
    roles = columns.roles
    if missing := [role for role in ("user", "item") if role not in roles]:
        raise BadInput(
            f"No column was found for the {' or the '.join(missing)} among {columns.listed()}. Set `columns`, such as "
            "`user=CustomerID,item=StockCode`; `names` if the file has no header; `wide` if it has a column per item; "
            "or `table` if it describes items or users."
        )
    if "order" not in {*roles, *options.columns} and columns.free({"name"}) and "lineitem" in key(columns.listed()):
        roles["order"] = columns.free({"name"})[0]  # Shopify's name for the order number
    columns.kind = columns.kind or _infer_kind(columns, options)
    if columns.kind == "ratings":
        _complete_ratings(columns)
    else:
        _complete_purchases(columns, options)
    if "timestamp" not in roles:
        unsure = columns.kind == "purchases" and "timestamp" not in options.columns
        if unsure and (dates := columns.mentioning("^date|(date|datetime|timestamp)$")):
            raise columns.ask(f"{columns.names[dates[0]]!r} may be the time of purchase.", "timestamp", dates, True)
        columns.notes.append("No column was taken as the time, so the rows have none.")
    for at in columns.free({"eventtype", "feedbacktype", "event"}):
        if len(events := columns.values(at).unique().sort()) > 1:
            listed = ", ".join(events.head(5))
            columns.notes.append(f"Every row counts alike, whatever its {columns.names[at]} ({listed}).")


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
    others = [at for at in range(len(columns.names)) if at not in columns.roles.values()]
    lone = len(others) == 1 and len(columns.names) <= 4 and not _NO_VALUE.search(key(columns.names[others[0]]))
    vague = columns.free(VAGUE_VALUES) + columns.mentioning("qty|quantit")
    candidates = vague or (others if lone else [])
    return [at for at in candidates if columns.values(at).str.contains(r"^-?\d+([.,]\d+)?$").any()]


def _complete_ratings(columns: Columns) -> None:
    quantity = columns.roles.pop("quantity", None)
    if "rating" in columns.roles:
        return
    if quantity is not None:
        raise BadInput(
            f"The file holds purchases ({columns.names[quantity]!r}), but the dataset holds ratings. "
            "Send it to a dataset of kind `purchases`, or name the rating in `columns`."
        )
    if len(values := columns.free({"value", "eventvalue"})) == 1:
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


def _complete_attributes(columns: Columns, options: ReadOptions) -> None:
    role: Role = "item" if options.table == "items" else "user"
    if role in columns.roles:
        return
    if role not in options.columns:
        other = "users" if role == "item" else "items"
        if spellings(columns.names[0]) & set.union(*next(iter(names_for(other).values()))[:2]):
            raise BadInput(f"The file describes {other} ({columns.names[0]!r}). Set `table`, or `columns` for its id.")
        if len(columns.names) == 1:
            raise BadInput(
                f"The file's one column starts with {columns.names[0]!r}. If that is its header, set `columns` to "
                f"`{role}=1`; if it is the first id, set `names` to `{role}`."
            )
        first = columns.values(0)
        if first.len() > 1 and first.is_unique().all() and first.str.contains(r"^[\w/#-]*\d[\w/#-]*$").all():
            raise columns.ask(f"{columns.names[0]!r} may be the id; without one, rows are numbered.", role, [0], True)
    columns.notes.append("The file has no id column, so its rows are numbered from 1.")


def _complete_wide(columns: Columns, header: Header, options: ReadOptions) -> None:
    if options.table != "interactions" or set(options.columns) - {"user", "timestamp"}:
        raise BadInput("`wide` is for interactions, and `columns` can then name only the user and the timestamp.")
    columns.kind = columns.kind or "ratings"
    sets = names_for("interactions")
    if "timestamp" not in options.columns:
        _take_by_name(columns, "timestamp", [{"timestamp", "date"}], exported=False)
    if "user" not in options.columns:
        _take_by_name(columns, "user", sets["user"], exported=False)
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


def _name_extras(columns: Columns, options: ReadOptions) -> None:
    roles = columns.roles
    item_is_name = "item" in roles and spellings(columns.names[roles["item"]]) & names_for("interactions")["title"][0]
    if item_is_name and "title" not in {*roles, *options.columns}:
        roles["title"] = roles["item"]
    meant = {role: at for role, at in roles.items() if role in _ATTRIBUTES}
    others = [at for at in range(len(columns.names)) if at not in roles.values()]
    # Extras may not take these names: exports use them for fixed columns, and a role's name implies that role.
    value = "rating" if columns.kind == "ratings" else "quantity"
    exported = (
        ("user", "item", value, "timestamp", *RECEIPT_COLUMNS)
        if options.table == "interactions"
        else (options.table[:-1],)
    )
    reserved = tuple({*exported, *meant, *(role for role in options.columns if role in _ATTRIBUTES)})
    stored = dict(zip(_distinct([columns.names[at] for at in others], reserved), others, strict=True))
    columns.extras = dict(sorted([*meant.items(), *stored.items()], key=lambda pair: pair[1]))


def _note_decimal_ids(columns: Columns) -> None:
    for role in ("user", "item"):
        if role in columns.roles and (ids := columns.values(columns.roles[role])).str.contains(r"^\d+\.0$").any():
            example = ids.filter(ids.str.ends_with(".0"))[0]
            columns.notes.append(f"Ids stay as written: the {role} {example} is not the {role} {example[:-2]}.")
