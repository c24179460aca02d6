"""The rows that a classifier learns from: one table, and for interactions the attributes of their users and items."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from app.engine.classify.examples import Examples, make_examples
from app.errors import BadInput
from app.formats.read.options import MONEY, RECEIPT_COLUMNS
from app.formats.read.values import as_written
from app.services.classifiers.classifiers import ClassifierSettings
from app.services.classifiers.columns import Source, columns_of
from app.services.datasets.attributes import decoded
from app.services.datasets.datasets import VALUE_NAMES
from app.services.datasets.snapshot import indexed
from app.services.datasets.survey import usable_lines
from app.services.datasets.views import TableView
from app.services.datasets.vocabulary import Vocabulary, load_vocabulary
from app.storage.backend import Backend


@dataclass(frozen=True)
class Loaded:
    examples: Examples
    sources: dict[str, Source]  # of each feature
    vocabularies: dict[str, Vocabulary]  # of the examples' users and items
    headings: dict[str, str]  # what the file called each feature that is stored under another name
    notes: list[str]


def load_examples(backend: Backend, view: TableView, settings: ClassifierSettings) -> Loaded:
    table = columns_of(backend, view, settings.table)
    columns, target = table.sources, table.find(settings.target) if settings.target else None
    if settings.features is None:
        names = [name for name, (source, _) in columns.items() if source != "interactions" and name != target]
    else:
        ids = {"user", "item"} - columns.keys()  # they always count, through the collaborative features
        names = list(dict.fromkeys(table.find(name) for name in settings.features if name not in ids))
    if target in names:
        raise BadInput(f"{settings.target!r} is the target, so it cannot be a feature too. Take it out of `features`.")
    used = {name: columns[name] for name in [*names, *filter(None, [target])]}
    if settings.table == "interactions":
        values, pairs, vocabularies = _interactions(backend, view, used)
    else:
        vocabulary = load_vocabulary(backend, view.of(settings.table))
        values = {name: vocabulary.attributes[column] for name, (_, column) in used.items()}
        pairs, vocabularies = {}, {}
    frame = pl.DataFrame({name: values[name] for name in names})
    examples = make_examples(frame, values[target].alias(target) if target else None, **pairs)
    headings = {name: table.headings[name] for name in names if name in table.headings}
    unused = (
        [name for name, source in table.offered.items() if source not in used.values()]
        if settings.features is None
        else []
    )
    notes = [f"Not used, since they may be known only with the answer: {', '.join(unused)}. Name them in `features`."]
    return Loaded(examples, {name: columns[name] for name in names}, vocabularies, headings, notes * bool(unused))


def _interactions(
    backend: Backend, view: TableView, used: dict[str, Source]
) -> tuple[dict[str, pl.Series], dict[str, Any], dict[str, Vocabulary]]:
    own = ("interactions", VALUE_NAMES[view.dataset.kind])
    extras = [source[1] for source in used.values() if source[0] == "interactions" and source != own]
    typed = [name for name in extras if name in RECEIPT_COLUMNS]
    extras = list(
        dict.fromkeys([*(name for name in extras if name not in typed), *map(as_written, set(typed) & set(MONEY))])
    )
    slices = usable_lines(backend.db, view, [*typed, *(["extra"] if extras else [])])
    lines = pl.concat(each.with_columns(decoded(extras)) if extras else each for each in slices)
    users = load_vocabulary(backend, view.of("users"), lines["customer_key"].unique())
    items = load_vocabulary(backend, view.of("items"), lines["item_key"].unique())
    lines = indexed(users, items, lines).sort("user_index", "item_index", "timestamp", "value", maintain_order=True)
    vocabularies = {"users": users, "items": items}

    def column(table: str, name: str) -> pl.Series:
        if table == "interactions":
            stored = lines["extra"].struct.unnest() if name in extras else lines
            values = stored["value" if (table, name) == own else name].cast(pl.String)
            # A price such as "medium" is no number, and is kept only as text.
            return (
                values.fill_null(lines["extra"].struct.unnest()[as_written(name)])
                if name in MONEY and name in typed
                else values
            )
        return vocabularies[table].attributes[name].cast(pl.Categorical).gather(lines[f"{table[:-1]}_index"])

    pairs = {"users": lines["user_index"].to_numpy(), "items": lines["item_index"].to_numpy()}
    if view.dataset.kind == "ratings":
        pairs["ratings"] = lines["value"].cast(pl.Float32).to_numpy()
    return {name: column(*source) for name, source in used.items()}, pairs, vocabularies
