"""Consent: the suppression list, and erasure."""

from pydantic import Field

from app.api.routing import router
from app.services.common.fields import Id, Strict
from app.services.common.paging import Page
from app.services.privacy import erasure, suppression
from app.web.requests import Named, Paged, Stores

admin = router("customers")


class Suppressions(Strict):
    users: list[Id] = Field(min_length=1, max_length=100_000, examples=[["17850"]])


@admin.post("/datasets/{dataset:id}/suppressions")
def suppress(backend: Stores, dataset: Named, body: Suppressions) -> suppression.Suppressed:
    """From now on they are in no lookup, export or new model, whatever is imported."""
    return suppression.suppress(backend, dataset, body.users)


@admin.get("/datasets/{dataset:id}/suppressions")
def list_suppressed(backend: Stores, dataset: Named, paging: Paged) -> Page[str]:
    return suppression.list_suppressed(backend, dataset, paging)


@admin.delete("/datasets/{dataset:id}/suppressions/{user:id}", status_code=204)
def lift_suppression(backend: Stores, dataset: Named, user: Named) -> None:
    suppression.lift_suppression(backend, dataset, user)


@admin.delete("/datasets/{dataset:id}/users/{user:id}", status_code=204)
def erase_customer(backend: Stores, dataset: Named, user: Named) -> None:
    """From tables, editions, models, caches and kept uploads. They are suppressed too, until that is lifted."""
    erasure.erase_customer(backend, dataset, user)
