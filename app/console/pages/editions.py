"""An edition: its flyers, and what changed."""

from typing import Annotated, Any

from fastapi import Query, Response

from app.console.forms import REFUSALS, Form
from app.console.rendering import go_to, render, url
from app.console.routing import Posted, Rows, router
from app.errors import NotFound
from app.services.campaigns import campaigns
from app.services.common.paging import Paging
from app.services.editions import comparison, editions, flyers, swaps
from app.services.printing import previews
from app.services.serving import lookups
from app.storage.backend import Backend
from app.web.requests import Named, Numbered, Stores

pages = router()
ONE = "/campaigns/{campaign:id}/editions/{number}"
FLYERS_A_PAGE = 12
Against = Annotated[int | None, Query(ge=1, le=2**31 - 1)]


def edition_page(
    template: str, backend: Backend, name: str, number: int, form: Form | None = None, **context: Any
) -> Response:
    campaign, edition = campaigns.get_campaign(backend, name), editions.get_edition(backend, name, number)
    here = url("campaigns", name, "editions", number)
    return render(template, form, campaign=campaign, edition=edition, here=here, **context)


@pages.get(ONE)
def show_flyers(backend: Stores, campaign: Named, number: Numbered, paging: Rows) -> Response:
    return _flyers(backend, campaign, number, Form(), paging.offset)


def _flyers(backend: Backend, campaign: str, number: int, form: Form, offset: int = 0) -> Response:
    page = previews.list_previews(backend, campaign, number, Paging(offset=offset, limit=FLYERS_A_PAGE))
    sold_out = swaps.list_sold_out(backend, campaign, Paging(limit=10_000)).items
    return edition_page("flyers", backend, campaign, number, form, page=page, sold_out=sold_out)


@pages.post(f"{ONE}/release")
def release_item(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    swaps.release(backend, campaign, Form(posted).text("item"))
    return go_to("campaigns", campaign, "editions", number)


@pages.get(f"{ONE}/groups/{{group}}")
def show_group(backend: Stores, campaign: Named, number: Numbered, group: Numbered, swapped: str = "") -> Response:
    return _group(backend, campaign, number, group, Form(), swapped=swapped)


def _group(backend: Backend, campaign: str, number: int, group: int, form: Form, **context: Any) -> Response:
    flyer = previews.get_preview(backend, campaign, number, group)
    return edition_page("group", backend, campaign, number, form, flyer=flyer, **context)


@pages.post(f"{ONE}/groups/{{group}}/swap")
def swap_item(backend: Stores, campaign: Named, number: Numbered, group: Numbered, posted: Posted) -> Response:
    form = Form(posted)
    try:
        swaps.swap_out(
            backend,
            campaign,
            number,
            swaps.SwapRequest.model_validate(
                {name: form.text(name) or None for name in swaps.SwapRequest.model_fields}
            ),
        )
    except REFUSALS as error:
        return _group(backend, campaign, number, group, form.refused(error))
    return go_to("campaigns", campaign, "editions", number, "groups", group, swapped=form.text("item"))


@pages.post(f"{ONE}/customer")
def look_up_customer(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    """By POST, which keeps the customer's id out of addresses, and so out of histories and proxies' logs."""
    form = Form(posted)
    try:
        found = lookups.UserFlyer.model_validate_json(lookups.match_flyer(backend, campaign, form.text("user"), []))
    except NotFound as error:
        return _flyers(backend, campaign, number, form.refused(error))
    return _group(backend, campaign, found.edition, found.group, form, found=found)


@pages.get(f"{ONE}/changes")
def show_changes(
    backend: Stores, campaign: Named, number: Numbered, paging: Rows, against: Against = None, now: bool = False
) -> Response:
    """Without `now`, return the page with no figures; its script then fetches it again with `now` set."""
    others = _other_editions(backend, campaign, number)
    against = against or next((other for other in others if other < number), None)
    figures: dict[str, Any] = {"changes": None}
    if against and now:
        changes = comparison.cached_comparison(backend, campaign, number, against)
        figures = {
            "changes": changes,
            "page": paging.of_list([group for group in changes.groups if group.added or group.removed]),
            "titles": flyers.printed_titles(backend, campaign, [against, number]),
        }
    form = Form.of([("against", against), ("offset", paging.offset)])
    return edition_page("changes", backend, campaign, number, form, against=against, others=others, **figures)


def _other_editions(backend: Backend, campaign: str, number: int) -> list[int]:
    """Newest first."""
    page = editions.list_editions(backend, campaign, Paging())
    return [each.edition for each in page.items if each.edition != number]


@pages.post(f"{ONE}/live")
def make_live(backend: Stores, campaign: Named, number: Numbered) -> Response:
    editions.make_live(backend, campaign, number)
    return go_to("campaigns", campaign, "editions", number)
