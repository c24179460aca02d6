"""Ids and values in rules that match nothing, so that the rule would silently do nothing.

One that looks like a slip is refused, with what was probably meant. Any other is noted: it may match another day.
"""

import re
from collections.abc import Collection, Iterator

import polars as pl

from app.engine.plan import UNKNOWN
from app.engine.types import Ints
from app.errors import BadInput
from app.formats.read.values import parse_numbers
from app.services.campaigns.selection import folded_values, require_attribute, some
from app.services.campaigns.settings import Condition, Selection
from app.services.datasets.vocabulary import Vocabulary

SHOWN = 5
MOST_COMPARED = 50_000  # pairs of a rule's value and an attribute's
YES_NO = (("yes", "no"), ("y", "n"), ("true", "false"), ("ja", "nein"), ("oui", "non"), ("1", "0"))


def check_selection(
    vocabulary: Vocabulary, selection: Selection, noun: str, known: Collection[str] = ()
) -> Iterator[str]:
    """Yields the notes. `known` are ids that exist, though the vocabulary leaves them out."""
    for field, ids in (("only", selection.only or []), ("exclude", selection.exclude)):
        yield from check_ids(vocabulary, [each for each in ids if each not in known], f"rules.{noun}.{field}", noun)
    for condition in selection.where:
        yield from _check_condition(vocabulary, condition, noun)


def check_ids(vocabulary: Vocabulary, ids: list[str], rule: str, noun: str) -> Iterator[str]:
    """Notes name no customer, since they are stored with the edition."""
    if not ids:
        return
    indices = vocabulary.indices(ids)
    absent = list(dict.fromkeys(each for each, index in zip(ids, indices, strict=True) if index == UNKNOWN))
    others = vocabulary.ids.filter(~vocabulary.ids.is_in(vocabulary.ids[indices[indices != UNKNOWN]].implode()))
    slips = _spelt_alike(absent, others) or _named_by_attribute(absent, vocabulary, others)
    if slips:
        raise _refusal(rule, f"the id of any of the {noun}", slips)
    if absent:
        examples = f": {some(absent, SHOWN)}" if noun == "items" else ""
        yield f"{rule} names ids that none of the {noun} has ({len(absent):,} of {len(set(ids)):,}){examples}."
    if noun == "items" and (twins := _spelt_alike(ids, others)):
        pairs = "; ".join(f"{listed!r} but not {some(alike)}" for listed, alike in list(twins.items())[:SHOWN])
        yield f"Some items have nearly the same id, and {rule} covers {pairs}."


def _check_condition(vocabulary: Vocabulary, condition: Condition, noun: str) -> Iterator[str]:
    rule = f"The rule on {condition.attribute!r}"
    blanks = require_attribute(vocabulary, condition.attribute, noun).null_count()
    for listed in filter(None, (condition.one_of, condition.none_of)):
        present, wanted = vocabulary.values_of(condition.attribute)["value"].unique().sort(), folded_values(listed)
        matched = present.str.to_lowercase().is_in(list(wanted))
        found, others = set(present.filter(matched).str.to_lowercase()), present.filter(~matched)
        absent = [value for folded, value in wanted.items() if folded not in found]
        slips = nearest_values(absent, others)
        if not slips and not found and len(present):
            slips = {value: present.head(SHOWN).to_list() for value in _of_another_sort(absent, present)}
        if slips:
            raise _refusal(rule, f"a value of any of the {noun}", slips)
        if missed := _synonyms(wanted, present):
            raise BadInput(
                f"{rule} names {some(listed, SHOWN)}, but misses {some(missed)}, which mean the same. Add those."
            )
        if absent:
            examples = f": {some(absent, SHOWN)}" if noun == "items" else ""
            yield f"{rule} names values that none of the {noun} has ({len(absent):,}){examples}."
    if blanks and condition.none_of and not condition.one_of:
        yield f"{rule} lets through the {noun} that have no value for it ({blanks:,})."


def _synonyms(wanted: Collection[str], present: pl.Series) -> list[str]:
    """In a column of only yeses and noes, the other ways to write a wanted one."""
    answers = {word: answer for way in YES_NO for answer, word in enumerate(way)}
    if not present.str.to_lowercase().is_in(list(answers)).all():
        return []
    meant = {answers[each] for each in wanted if each in answers}
    return [each for each in present if each.lower() not in wanted and answers[each.lower()] in meant]


def items_with(items: Vocabulary, attribute: str, value: str) -> Ints:
    require_attribute(items, attribute, "items")
    groups = items.by_value(attribute)
    if matching := [indices for each, indices in groups.items() if each.lower() == value.strip().lower()]:
        return matching[0]
    nearest = nearest_values([value], pl.Series(list(groups), dtype=pl.String)).get(value)
    hint = f"Nearest: {some(nearest)}" if nearest else f"Some values: {some(groups)}"
    raise BadInput(f"No item has the {attribute} {value!r}. {hint}.")


def nearest_values(absent: list[str], present: pl.Series) -> dict[str, list[str]]:
    """For each absent value that resembles some present ones, those."""
    if (slips := _spelt_alike(absent, present)) or len(absent) * len(present) > MOST_COMPARED:
        return slips
    return {value: alike for value in absent if (alike := [each for each in present if _resembles(value, each)])}


def _resembles(one: str, other: str) -> bool:
    """A plural, a part of a longer name, a letter too many or too few, or two letters swapped.

    A changed letter does not count, since it too often makes another word, such as Iceland for Ireland.
    """
    words, other_words = (re.findall(r"[^\W\d_]+", each.casefold()) for each in (one, other))
    if not (words and other_words) or re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False
    short, long = sorted(("".join(words), "".join(other_words)), key=len)
    typos = {long[:at] + long[at + 1 :] for at in range(len(long))}
    typos |= {long[:at] + long[at + 1] + long[at] + long[at + 2 :] for at in range(len(long) - 1)}
    plural = long in (f"{short}s", f"{short}es", f"{short[:-1]}ies")
    negated = bool({"no", "non", "not"} & set(other_words))
    part_of_name = set(words) < set(other_words) and not negated
    return (len(short) > 2 and plural) or (len(short) > 3 and short in typos) or part_of_name


def _bare(text: pl.Series) -> pl.Series:
    """Without letter case, accents, punctuation, and the zeros that do not change a number."""
    text = text.str.to_lowercase().str.normalize("NFKD").str.replace(r"^-(\d)", "minus${1}")
    text = text.str.replace(r"(\d\.\d*?)0+$", "${1}").str.replace_all(r"(\d)\.(\d)", "${1}point${2}")
    return text.str.replace_all(r"[^\p{L}\p{N}]", "").str.replace(r"^0+(.)", "${1}")


def _spelt_alike(wanted: list[str], present: pl.Series, answers: pl.Series | None = None) -> dict[str, list[str]]:
    """For each wanted text, the present ones that equal it after `_bare`, or their entries in `answers`."""
    if not wanted:
        return {}
    asked = pl.DataFrame({"wanted": wanted, "bare": _bare(pl.Series(wanted))}).filter(pl.col("bare") != "")
    there = pl.DataFrame({"found": present if answers is None else answers, "bare": _bare(present)})
    pairs = asked.join(there, on="bare").group_by("wanted").agg(pl.col("found").unique().sort().head(SHOWN))
    return dict(pairs.sort("wanted").iter_rows())


def _named_by_attribute(absent: list[str], vocabulary: Vocabulary, others: pl.Series) -> dict[str, list[str]]:
    """The ids that were probably meant where a rule gives an attribute, such as a title, in place of an id."""
    words = [each for each in absent if re.search(r"[^\W\d_]{3}", each)]
    unlisted = vocabulary.ids.is_in(others.implode())
    for values in vocabulary.attributes.values() if words else ():
        if slips := _spelt_alike(words, values.cast(pl.String).filter(unlisted), others):
            return slips
    return {}


def _of_another_sort(absent: list[str], present: pl.Series) -> list[str]:
    """The absent values of a sort that no present one has: number, text, or a yes/no spelling such as y/n."""
    ways = YES_NO if present.str.to_lowercase().n_unique() <= 3 else ()

    def sorts(values: pl.Series) -> list[object]:
        return [
            "number" if number is not None else next((min(way) for way in ways if value.strip().lower() in way), "text")
            for value, number in zip(values, parse_numbers(values), strict=True)
        ]

    usual = set(sorts(present))
    return [value for value, sort in zip(absent, sorts(pl.Series(absent)), strict=True) if sort not in usual]


def _refusal(rule: str, what: str, slips: dict[str, list[str]]) -> BadInput:
    listed = "; ".join(f"{value!r} (nearest: {some(alike, SHOWN)})" for value, alike in list(slips.items())[:SHOWN])
    more = f"; and {len(slips) - SHOWN:,} more" if len(slips) > SHOWN else ""
    return BadInput(f"{rule} names what is not {what}: {listed}{more}. Correct the rule, or take that out of it.")
