"""What mailings brought in."""

from typing import Annotated

from fastapi import Query

from app.api.routing import router
from app.services.common.fields import Count
from app.services.results import effect
from app.services.results.period import Period
from app.web.requests import Named, Numbered, Stores

admin = router("results")


@admin.get("/campaigns/{campaign:id}/editions/{number}/effect")
def measure_effect(
    backend: Stores, campaign: Named, number: Numbered, period: Annotated[Period, Query()]
) -> effect.Effect:
    """Did it pay? From what the held-out and the mailed customers went on to buy."""
    return effect.measure_effect(backend, campaign, number, period)


@admin.get("/campaigns/{campaign:id}/effect")
def pool_effects(
    backend: Stores, campaign: Named, edition: Annotated[tuple[Count, ...], Query(max_length=1000)] = ()
) -> effect.PooledEffect:
    """The same for several mailings: each `edition` that you name, or else all with an exported list."""
    return effect.pool_effects(backend, campaign, edition)
