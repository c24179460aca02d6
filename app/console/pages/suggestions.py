"""What to offer while a field is typed in: items by title, and the values of an attribute."""

import polars as pl
from fastapi import Response
from fastapi.responses import JSONResponse

from app.console.background import if_ready
from app.console.forms import Form, join_list
from app.console.routing import Posted, router
from app.services.common.fields import BadField
from app.services.datasets.offers import ON_OFFER
from app.services.datasets.sample import MOST_TITLE_PARTS, Sample, sample_of
from app.web.requests import Named, Stores

pages = router()
SHOWN = 30


@pages.post("/datasets/{dataset:id}/suggestions")
def suggest(backend: Stores, dataset: Named, posted: Posted) -> Response:
    """Pairs of a whole new value for the field and its label. By POST, as what is typed may be about a customer."""
    form, sample = Form(posted), if_ready(sample_of, backend, dataset)
    if sample is None:
        return JSONResponse([])
    parts, table = form.text("text").split(","), form.text("of")
    # Titles hold commas too, so the longest ending of a list that matches anything is what is being typed.
    for start in range(max(0, len(parts) - MOST_TITLE_PARTS), len(parts)) if form.text("several") else [0]:
        typed = ",".join(parts[start:]).strip(' "').lower()
        if (
            found := _items(sample, typed)
            if table == "titles"
            else _values(sample, table, form.text("attribute"), typed)
        ):
            break
    if form.text("several"):
        before = ",".join(parts[:start]) + ", " * bool(start)
        found = [(before + join_list([value]), label) for value, label in found]
    return JSONResponse(found)


def one_item(sample: Sample, text: str, field: str) -> str:
    """The id for an id or a title. Part of a title, or one that several items share, is refused with its matches."""
    named = sample.item_named(text)
    matching = sorted(f"{title!r} ({id})" for id, title in sample.titles.items() if text.casefold() in title.casefold())
    if len(sample.all_items.find([named])) or not matching:
        return named
    fit = f"{len(matching):,} items, such as " if len(matching) > 1 else ""
    raise BadField(field, f"{text!r} could mean {fit}{', '.join(matching[:3])}. Choose from the list, or give the id.")


def _items(sample: Sample, typed: str) -> list[tuple[str, str]]:
    """A title that several items share names none of them, so they are offered by id."""
    named = ((id, sample.titles.get(id, "")) for id in sample.all_items.ids)
    matching = sorted((title or id, id) for id, title in named if typed in title.lower() or typed in id.lower())
    return [(title, id) if sample.item_named(title) == id else (id, title) for title, id in matching[:SHOWN]]


def _values(sample: Sample, table: str, attribute: str, typed: str) -> list[tuple[str, str]]:
    """The commonest first."""
    vocabulary = sample.snapshot.users if table == "users" else sample.snapshot.items
    if attribute not in vocabulary.attributes:
        return [("yes", ""), ("no", "")] if attribute == ON_OFFER else []
    values = vocabulary.values_of(attribute).filter(
        pl.col("value").str.to_lowercase().str.contains(typed, literal=True)
    )
    counted = values.group_by("value").len().sort("len", "value", descending=[True, False])
    return [(value, "") for value in counted["value"].head(SHOWN)]
