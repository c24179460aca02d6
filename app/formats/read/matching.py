"""Finds the id of a table of items or customers: the column that matches the ids which the dataset has."""

import html
from dataclasses import dataclass, field

import polars as pl

from app.errors import BadInput
from app.formats.read.columns import Columns
from app.formats.read.destination import StoredIds
from app.formats.read.grid import cell
from app.formats.read.headings import ANY_ID, key, patterns_for, reads_as
from app.formats.read.options import MAX_ID_LENGTH, Ambiguous, ReadOptions, Role
from app.formats.read.roles import candidates, id_role

ALMOST_NOTHING = 0.05  # of the shorter list of ids
A_FEW_NEW = 20  # so few ids may all be new, if they look like the stored ones


@dataclass
class Match:
    matched: int | None = None  # None if there was nothing to match
    by_title: dict[str, str] = field(default_factory=dict)  # the ids of a file that has only titles


def id_of(columns: Columns, position: int, written: pl.Expr) -> pl.Expr:
    """An item with no id goes by its title."""
    if "title" not in columns.roles or columns.kind == "ratings":
        return written
    return columns.title() if position == columns.roles["title"] else pl.coalesce(written, columns.title())


def take_id(columns: Columns, options: ReadOptions, stored: StoredIds) -> Match:
    role = id_role(options.table)
    table = f"{role}s"
    tiers = [[columns.roles[role]]] if role in columns.roles else candidates(columns, role, options.table)
    if options.columns.get(role) == "":
        return _numbered(columns)
    if not tiers:
        _refuse_other_table(columns, options)
    known = _comparable(stored.all(role))
    if known.is_empty():
        return _take_unmatched(columns, role, tiers)
    named = [at for tier in tiers for at in tier]
    others = (
        []
        if role in options.columns
        else [at for at in range(len(columns.names)) if at not in named and _may_be_id(columns, at)]
    )
    if named and _comparable(columns.values(named[0])).is_in(known.implode()).sum() > columns.sample.height / 2:
        others = [at for at in others if reads_as(columns.names[at], ANY_ID)]
    ids = _distinct_ids(columns, named + others)
    hits = {at: int(each.is_in(known.implode()).sum()) for at, each in ids.items()}
    best = [at for at, count in hits.items() if not is_almost_nothing(count, len(ids[at]), len(known))]
    if set(best) & (set(named) - {title := columns.roles.get("title")}):  # lines that go by a title join them later
        best = [at for at in best if at != title]
    best = [at for at in best if hits[at] >= 0.9 * max(map(hits.__getitem__, best))]
    for at in [] if options.new_ids else best[:1] or ids:
        _check_spelling(ids[at], known, f"the {len(ids[at]):,} ids in {columns.names[at]!r}", table)
    if best:
        chosen = _the_one(columns, role, best, named, ids)
    elif named:
        chosen = named[0]
    else:
        problem = f"No column matches the dataset's {table}, whose ids are like {_some(known)}."
        raise columns.ask(f"{problem} With no id, the rows are numbered.", role, others[:5], True)
    columns.roles[role], match = chosen, Match()
    if chosen == columns.roles.get("title") and (columns.export.by_title or hits[chosen] == 0):
        match.by_title = _by_title(ids[chosen], stored.by_title())
    own = _comparable(ids[chosen].replace(match.by_title))
    match.matched = int(own.is_in(known.implode()).sum())
    if not options.new_ids:
        check_match(own, known, f"the {len(own):,} ids in {columns.names[chosen]!r}", table)
    columns.notes.append(
        f"{match.matched:,} of the file's {len(own):,} ids match the dataset's {len(known):,} {table}."
    )
    return match


def is_almost_nothing(matched: int, *sizes: int) -> bool:
    return matched < max(1, ALMOST_NOTHING * min(sizes))


def check_match(own: pl.Series, known: pl.Series, what: str, table: str) -> None:
    """Refuse ids that match almost nothing, or that a spreadsheet has respelt."""
    _check_spelling(own, known, what, table)
    strange = own.filter(~own.is_in(known.implode()))
    matched = len(own) - len(strange)
    if is_almost_nothing(matched, len(own), len(known)) and (len(own) > A_FEW_NEW or not _shapes(own) & _shapes(known)):
        problem = f"{matched:,} of {what} match the dataset's {table}. They are like {_some(strange)}, and the "
        problem += f"dataset's like {_some(known)}. Use the dataset's kind of id. Are these really new {table}?"
        raise Ambiguous(problem, "new_ids", ["true"])


def _check_spelling(own: pl.Series, known: pl.Series, what: str, table: str) -> None:
    strange, unlisted = own.filter(~own.is_in(known.implode())), known.filter(~known.is_in(own.implode()))
    matched = len(own) - len(strange)
    near = _bare(strange).join(_bare(unlisted), on="bare").sort("id")
    if not is_almost_nothing(near.height, matched or min(len(own), len(known))):
        raise BadInput(
            f"{matched:,} of {what} match the dataset's {table}. {near.height:,} more would but for leading zeros, "
            f"decimals or letter case: {near['id'][0]!r} is not {near['id_right'][0]!r}. A spreadsheet may have "
            "changed them. Export the changed file again, with its ids formatted as text. "
            f"(`new_ids` would not join them: it would store them as other {table}.)"
        )


def _the_one(columns: Columns, role: Role, best: list[int], named: list[int], ids: dict[int, pl.Series]) -> int:
    """Small numbers, such as ages or row numbers, can match by chance."""
    first = best[0]
    is_counted = ids[first].str.contains(r"^\d{1,4}$").all()
    rivals = [
        at
        for at in best[1:]
        if not ids[at].equals(ids[first]) and (at in named or first not in named or reads_as(columns.names[at], ANY_ID))
    ]
    if is_counted and (rivals or not (first in named or reads_as(columns.names[first], ANY_ID))):
        listed = " and ".join(repr(columns.names[at]) for at in [first, *rivals])
        raise columns.ask(
            f"The numbers in {listed} match the dataset's ids, perhaps by chance.", role, [first, *rivals], not named
        )
    return first


def _take_unmatched(columns: Columns, role: Role, tiers: list[list[int]]) -> Match:
    if tiers and len(tiers[0]) > 1:
        raise columns.ask(f"More than one column could be the {role}.", role, tiers[0])
    if tiers:
        columns.roles[role] = tiers[0][0]
        return Match()
    if len(columns.names) == 1:
        raise BadInput(
            f"The file's one column starts with {columns.names[0]!r}. If that is its header, set `columns` to "
            f"`{role}=1`; if it is the first id, set `names` to `{role}`."
        )
    codes = [
        at
        for at in columns.free()
        if _may_be_id(columns, at) and columns.values(at).str.contains(r"^[\w/#-]*\d[\w/#-]*$").all()
    ]
    codes = [
        at
        for at in codes
        if columns.sample.height > 1 and (at == 0 or role == "user" or reads_as(columns.names[at], ANY_ID))
    ]
    if codes:
        raise columns.ask(
            f"{columns.names[codes[0]]!r} may be the id; without one, rows are numbered.", role, codes[:5], True
        )
    return _numbered(columns)


def _numbered(columns: Columns) -> Match:
    columns.notes.append("The file has no id column, so its rows are numbered from 1.")
    return Match()


def _refuse_other_table(columns: Columns, options: ReadOptions) -> None:
    other, role = ("users", "user") if options.table != "users" else ("items", "item")
    if reads_as(columns.names[0], "|".join(patterns_for(other)[role][:3])):  # type: ignore[index]
        raise BadInput(f"The file describes {other} ({columns.names[0]!r}). Set `table`, or `columns` for its id.")


def _may_be_id(columns: Columns, at: int) -> bool:
    values = columns.values(at)
    is_free = at not in columns.roles.values() or at == columns.roles.get("title")
    return is_free and values.n_unique() > 0.8 * len(values) and (values.str.len_chars() <= MAX_ID_LENGTH).all()


def _distinct_ids(columns: Columns, positions: list[int]) -> dict[int, pl.Series]:
    if not positions:
        return {}
    cells = pl.concat(
        rows.select(id_of(columns, at, cell(at)).alias(str(at)) for at in positions) for rows in columns.scan()
    )
    return {at: _comparable(cells[str(at)]) for at in positions}


def _comparable(ids: pl.Series) -> pl.Series:
    text = pl.first().str.strip_chars().str.normalize("NFC")
    folded = pl.when(text.str.contains("@", literal=True)).then(text.str.to_lowercase()).otherwise(text)
    return ids.to_frame("id").select(id=folded.drop_nulls().unique(maintain_order=True)).to_series()


def _bare(ids: pl.Series) -> pl.DataFrame:
    return ids.to_frame("id").with_columns(bare=pl.col("id").str.to_lowercase().str.replace_all(r"^0+\B|\.0+$", ""))


def _shapes(ids: pl.Series) -> set[str]:
    """What ids look like: e-mail addresses, numbers, or anything else."""
    return {"@" if "@" in id else "0" if id.isdigit() else "a" for id in ids.head(1000)}


def _some(ids: pl.Series) -> str:
    return " and ".join(repr(id[:60]) for id in ids.head(2))


def _by_title(titles: pl.Series, stored: dict[str, str]) -> dict[str, str]:
    ids = {key(html.unescape(title)): id for title, id in stored.items()}
    return {title: ids[each] for title in titles if (each := key(html.unescape(title))) in ids}
