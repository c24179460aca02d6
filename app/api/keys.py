"""Reader keys."""

from app.api.routing import router
from app.services.common.paging import Page
from app.services.keys import keys
from app.services.keys.keys import Key, KeySettings, NewKey
from app.web.requests import Numbered, Paged, Stores

admin = router("keys")


@admin.post("/keys", status_code=201)
def create_key(backend: Stores, settings: KeySettings | None = None) -> NewKey:
    """A key that gets flyers and predictions, and nothing about other customers."""
    return keys.create_key(backend, settings or KeySettings())


@admin.get("/keys")
def list_keys(backend: Stores, paging: Paged) -> Page[Key]:
    return keys.list_keys(backend, paging)


@admin.delete("/keys/{number}", status_code=204)
def revoke_key(backend: Stores, number: Numbered) -> None:
    keys.revoke_key(backend, number)
