"""Editions: build, list, lock and compare."""

from typing import Annotated

from fastapi import Query

from app.api.routing import router
from app.services.common.paging import Page
from app.services.editions import comparison, editions, swaps
from app.services.editions.editions import Edition, EditionReport
from app.services.editions.requests import EditionRequest, queue_edition
from app.services.jobs import jobs
from app.web.requests import Named, Numbered, Paged, Stores

admin = router("editions")
ONE = "/campaigns/{campaign:id}/editions/{number}"

WhichEdition = Annotated[
    int | None, Query(ge=1, le=2**31 - 1, description="Another edition than the live one; admin only.")
]


@admin.post("/campaigns/{campaign:id}/editions", status_code=202)
def build_edition(backend: Stores, campaign: Named, asked: EditionRequest | None = None) -> jobs.Job:
    """When the job succeeds the edition is live, unless the live one is locked. Joins a job that is already queued."""
    return jobs.submit(backend, queue_edition(backend, campaign, asked))


@admin.get("/campaigns/{campaign:id}/editions")
def list_editions(backend: Stores, campaign: Named, paging: Paged) -> Page[Edition]:
    return editions.list_editions(backend, campaign, paging)


@admin.get(ONE)
def get_edition(backend: Stores, campaign: Named, number: Numbered) -> EditionReport:
    """Its expected hits, notes, and what sets each group apart."""
    return editions.get_edition(backend, campaign, number)


@admin.put(f"{ONE}/live")
def make_live(backend: Stores, campaign: Named, number: Numbered) -> EditionReport:
    return editions.make_live(backend, campaign, number)


@admin.put(f"{ONE}/lock")
def lock(backend: Stores, campaign: Named, number: Numbered) -> EditionReport:
    """Freeze all that is printed. If the edition is live it stays so, and later ones wait beside it."""
    return editions.set_locked(backend, campaign, number, True)


@admin.delete(f"{ONE}/lock")
def unlock(backend: Stores, campaign: Named, number: Numbered) -> EditionReport:
    return editions.set_locked(backend, campaign, number, False)


@admin.post(f"{ONE}/swaps")
def swap_item(backend: Stores, campaign: Named, number: Numbered, body: swaps.SwapRequest) -> swaps.Swap:
    """Replace an item by the next best that keeps the rules, or by one that you name. Nobody moves.

    Unless you name a version, the item stays off the campaign's later editions until it is released.
    """
    return swaps.swap_out(backend, campaign, number, body)


@admin.get("/campaigns/{campaign:id}/sold-out")
def list_sold_out(backend: Stores, campaign: Named, paging: Paged) -> Page[str]:
    """The items that were swapped out, and have not been released."""
    return swaps.list_sold_out(backend, campaign, paging)


@admin.delete("/campaigns/{campaign:id}/sold-out/{item:id}", status_code=204)
def release_item(backend: Stores, campaign: Named, item: Named) -> None:
    """It is back in stock, so later editions and swaps may use it."""
    swaps.release(backend, campaign, item)


@admin.get(f"{ONE}/comparison")
def compare(
    backend: Stores, campaign: Named, number: Numbered, paging: Paged, against: WhichEdition = None
) -> comparison.Comparison:
    """By default against the edition before it."""
    return comparison.compare(backend, campaign, number, against, paging)
