"""An edition: its flyers, what changed, and what the mailing did."""

from typing import Annotated, Any

from fastapi import Query, Request, Response

from app.console.charts import bubbles
from app.console.forms import REFUSALS, FieldFault, Form
from app.console.rendering import go_to, render
from app.console.routing import Posted, Rows, router
from app.errors import Conflict, NotFound
from app.services import browsing, campaigns, comparison, editions, effect, lookups, swaps
from app.services.records import Paging
from app.storage.backend import Backend
from app.web.requests import Named, Numbered, Stores

pages = router()
ONE = "/campaigns/{campaign:id}/editions/{number}"
FLYERS_A_PAGE = 12


def edition_page(
    template: str, backend: Backend, name: str, number: int, form: Form | None = None, **context: Any
) -> Response:
    campaign, edition = campaigns.get_campaign(backend, name), editions.get_edition(backend, name, number)
    return render(template, form, campaign=campaign, edition=edition, bubbles=bubbles, **context)


@pages.get(ONE)
def show_flyers(backend: Stores, campaign: Named, number: Numbered, paging: Rows) -> Response:
    page = browsing.list_sheets(backend, campaign, number, Paging(offset=paging.offset, limit=FLYERS_A_PAGE))
    return edition_page("flyers", backend, campaign, number, page=page)


@pages.get(f"{ONE}/groups/{{group}}")
def show_group(backend: Stores, campaign: Named, number: Numbered, group: Numbered) -> Response:
    return _group(backend, campaign, number, group, Form())


def _group(backend: Backend, campaign: str, number: int, group: int, form: Form, **context: Any) -> Response:
    sheet = browsing.get_sheet(backend, campaign, number, group)
    return edition_page("group", backend, campaign, number, form, sheet=sheet, **context)


@pages.post(f"{ONE}/groups/{{group}}/swap")
def swap_item(backend: Stores, campaign: Named, number: Numbered, group: Numbered, posted: Posted) -> Response:
    form = Form(posted)
    try:
        swaps.swap_out(backend, campaign, number, form.text("item"))
    except REFUSALS as error:
        return _group(backend, campaign, number, group, form.refused(error))
    return go_to("campaigns", campaign, "editions", number, "groups", group)


@pages.post(f"{ONE}/customer")
def look_up_customer(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    """By POST, which keeps the customer's id out of addresses, and so out of histories and proxies' logs."""
    form = Form(posted)
    try:
        found = lookups.UserFlyer.model_validate_json(lookups.match_flyer(backend, campaign, form.text("user"), []))
    except NotFound as error:
        page = browsing.list_sheets(backend, campaign, number, Paging(limit=FLYERS_A_PAGE))
        return edition_page("flyers", backend, campaign, number, form.refused(FieldFault("user", str(error))), page=page)
    return _group(backend, campaign, found.edition, found.group, form, found=found)


@pages.get(f"{ONE}/changes")
def show_changes(
    backend: Stores, campaign: Named, number: Numbered, paging: Rows, against: Annotated[int | None, Query(ge=1, le=2**31 - 1)] = None
) -> Response:
    listed = editions.list_editions(backend, campaign, Paging()).items
    others = [each.edition for each in listed if each.edition != number]
    against = against or next((other for other in others if other < number), None)
    changes, titles = None, {}
    if against:
        changes = comparison.compare(backend, campaign, number, against, Paging(limit=0))
        titles = browsing.printed_titles(backend, campaign, [against, number])
    form = Form.of([("against", against)])
    return edition_page(
        "changes", backend, campaign, number, form, changes=changes, titles=titles, others=others, paging=paging
    )


@pages.get(f"{ONE}/results")
def show_results(request: Request, backend: Stores, campaign: Named, number: Numbered) -> Response:
    form = Form.of(request.query_params.multi_items())
    measured = waiting = None
    try:
        since, until = form.text("since"), form.text("until")
        period = {"since": since and f"{since}T00:00:00Z", "until": until and f"{until}T23:59:59.999Z"}
        asked = effect.Period.model_validate({name: value for name, value in period.items() if value})
        measured = effect.measure_effect(backend, campaign, number, asked)
    except Conflict as reason:
        waiting = str(reason)
    except REFUSALS as error:
        form.refused(error)
    return edition_page("results", backend, campaign, number, form, effect=measured, waiting=waiting)


@pages.post(f"{ONE}/live")
def make_live(backend: Stores, campaign: Named, number: Numbered) -> Response:
    editions.make_live(backend, campaign, number)
    return go_to("campaigns", campaign, "editions", number)


@pages.post(f"{ONE}/lock")
def set_lock(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    editions.set_locked(backend, campaign, number, bool(posted.get("locked")))
    return go_to("campaigns", campaign, "editions", number, "print")
