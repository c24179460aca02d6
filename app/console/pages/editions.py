"""An edition: its flyers, and what changed."""

from typing import Annotated, Any

from fastapi import Query, Response

from app.console.background import if_ready
from app.console.forms import REFUSALS, WHOLE, Form
from app.console.frames import campaign_page
from app.console.pages.suggestions import one_item
from app.console.rendering import go_to, url
from app.console.routing import Posted, Rows, router
from app.services.campaigns import campaigns
from app.services.common.paging import Paging
from app.services.datasets.sample import sample_of
from app.services.editions import comparison, editions, flyers, swaps
from app.services.editions.titles import item_titles
from app.services.printing import previews
from app.services.serving.membership import find_group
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
    return campaign_page(template, backend, campaign, form, edition=edition, here=here, **context)


@pages.get(ONE)
def show_flyers(backend: Stores, campaign: Named, number: Numbered, paging: Rows) -> Response:
    return _flyers(backend, campaign, number, Form(), paging.offset)


def _flyers(backend: Backend, campaign: str, number: int, form: Form, offset: int = 0, **context: Any) -> Response:
    page = previews.list_previews(backend, campaign, number, Paging(offset=offset, limit=FLYERS_A_PAGE))
    sold_out = swaps.list_sold_out(backend, campaign, Paging(limit=10_000)).items
    titles = item_titles(backend, campaign, number, sold_out)
    return edition_page(
        "flyers", backend, campaign, number, form, page=page, sold_out=sold_out, titles=titles, **context
    )


@pages.post(f"{ONE}/release")
def release_item(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    swaps.release(backend, campaign, Form(posted).text("item"))
    return go_to("campaigns", campaign, "editions", number)


@pages.get(f"{ONE}/groups/{{group}}")
def show_group(backend: Stores, campaign: Named, number: Numbered, group: Numbered) -> Response:
    return _group(backend, campaign, number, group, Form())


def _group(backend: Backend, campaign: str, number: int, group: int, form: Form, **context: Any) -> Response:
    flyer = previews.get_preview(backend, campaign, number, group)
    if "replacement" not in form.values:  # a swap starts with the narrower choice
        form = form.with_values([("version", flyer.profile.version)])
    return edition_page("group", backend, campaign, number, form, flyer=flyer, **context)


@pages.post(f"{ONE}/groups/{{group}}/swap")
def swap_item(backend: Stores, campaign: Named, number: Numbered, group: Numbered, posted: Posted) -> Response:
    form = Form(posted)
    try:
        asked = swaps.SwapRequest.model_validate(form.given(*swaps.SwapRequest.model_fields))
        if asked.replacement:
            dataset = campaigns.get_campaign(backend, campaign).dataset
            asked.replacement = one_item(sample_of(backend, dataset), asked.replacement, "replacement")
        swap = swaps.swap_out(backend, campaign, number, asked)
    except REFUSALS as error:
        near = "replacement" if form.text("replacement") else WHOLE
        return _group(backend, campaign, number, group, form.refused(error, near))
    titles = item_titles(backend, campaign, number, [swap.item, *swap.replacements.values()])
    return _group(backend, campaign, number, group, Form(), swap=swap, titles=titles)


@pages.post(f"{ONE}/customer")
def look_up_customer(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    """By POST, which keeps the customer's id out of addresses, and so out of histories and proxies' logs."""
    form = Form(posted)
    try:
        found = find_group(backend, campaign, number, form.name_in("user"))
    except REFUSALS as error:
        return _flyers(backend, campaign, number, form.refused(error, near="user"))
    return _flyers(backend, campaign, number, form, found=found)


@pages.get(f"{ONE}/changes")
def show_changes(backend: Stores, campaign: Named, number: Numbered, paging: Rows, against: Against = None) -> Response:
    edition, listed = (
        editions.get_edition(backend, campaign, number),
        editions.list_editions(backend, campaign, Paging()),
    )
    revises = {each.edition: each.revises for each in [*listed.items, edition]}
    others = [each for each in revises if each != number]  # newest first
    before = (edition.revises, edition.replaces, *(other for other in others if other < number))
    against = against or next((each for each in before if each in others), None)
    figures: dict[str, Any] = {"changes": None}
    if against and (changes := if_ready(comparison.cached_comparison, backend, campaign, number, against)):
        figures = {
            "changes": changes,
            "is_one_mailing": _original(number, revises) == _original(against, revises),
            "page": paging.of_list([group for group in changes.groups if group.added or group.removed]),
            "titles": flyers.printed_titles(backend, campaign, [against, number]),
        }
    form = Form.of([("against", against), ("offset", paging.offset)])
    return edition_page("changes", backend, campaign, number, form, against=against, others=others, **figures)


def _original(number: int, revises: dict[int, int | None]) -> int:
    while earlier := revises.get(number):
        number = earlier
    return number


@pages.post(f"{ONE}/live")
def make_live(backend: Stores, campaign: Named, number: Numbered) -> Response:
    editions.make_live(backend, campaign, number)
    return go_to("campaigns", campaign, "editions", number)
