"""What a mailing brought in."""

from typing import Any

from fastapi import Response

from app.console.background import if_ready
from app.console.forms import REFUSALS, Form
from app.console.pages.editions import ONE, edition_page
from app.console.routing import router
from app.errors import Conflict
from app.services.common.paging import Paging
from app.services.editions import editions
from app.services.results.effect import Contrast, Effect, PooledEffect, cached_effects
from app.services.results.period import Period
from app.web.requests import Named, Numbered, Stores

pages = router()


@pages.get(f"{ONE}/results")
def show_results(backend: Stores, campaign: Named, number: Numbered, since: str = "", until: str = "") -> Response:
    form = Form.of(days := [("since", since), ("until", until)])
    figures: dict[str, Any] = {"effect": None, "waiting": None}
    try:
        period = Period.model_validate({name: day for name, day in days if day})
        if effects := if_ready(cached_effects, backend, campaign, number, period):
            figures |= _arranged(*effects)
    except Conflict as reason:
        listed = editions.list_editions(backend, campaign, Paging()).items
        earlier = next((each.edition for each in listed if each.edition < number), None)
        figures |= {"waiting": str(reason), "earlier": earlier}
    except REFUSALS as error:
        form.refused(error)
    return edition_page("results", backend, campaign, number, form, **figures)


def _arranged(report: Effect, pooled: PooledEffect | None) -> dict[str, Any]:
    """The contrasts by pair of arms, and for each outcome the reach of the scale that its charts share."""
    contrasts: dict[tuple[str, str], list[Contrast]] = {}
    furthest: dict[str, float] = {}
    for each in sorted(report.contrasts, key=lambda each: (each.arm != "targeted", each.against != "no-flyer")):
        contrasts.setdefault((each.arm, each.against), []).append(each)
        furthest[each.outcome] = max(furthest.get(each.outcome, 0), *map(abs, each.interval or [each.difference]))
    return {"effect": report, "pooled": pooled, "contrasts": contrasts, "furthest": furthest}
