"""The titles of items that an edition knows, whether or not they are on its flyers."""

from collections.abc import Sequence

from app.engine.plan import UNKNOWN
from app.services.editions.editions import find_edition, summary_of
from app.services.editions.files import files_of
from app.storage.backend import Backend


def item_titles(backend: Backend, name: str, number: int, ids: Sequence[str]) -> dict[str, str]:
    """Of these, and of the edition's sold-out and paid-for items. An item with no title stands under its id."""
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
    if not (ids := [*ids, *edition.sold_out, *(each.item for each in summary_of(edition).reach)]):
        return {}
    items = files_of(backend, edition).items
    titles = (None if at == UNKNOWN else items.titles[at] for at in items.indices(ids).tolist())
    return {id: title or id for id, title in zip(ids, titles, strict=True)}
