"""The last look before print, and the printer's files."""

from collections.abc import Callable
from functools import partial

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter

from app.console import layout_form
from app.console.background import if_ready
from app.console.forms import REFUSALS, Form
from app.console.pages.editions import ONE, edition_page
from app.console.rendering import go_to
from app.console.routing import Posted, router
from app.formats.write.flyers import PAGE_SIZES
from app.services.campaigns import campaigns
from app.services.common.fields import Count
from app.services.common.paging import Paging
from app.services.editions import editions, flyers
from app.services.printing import checks, exports, handovers, previews
from app.services.printing.order import open_order
from app.storage.backend import Backend
from app.web.requests import Named, Numbered, Stores
lazy from app.formats.write.colours import profiles_in

pages = router()


@pages.get(f"{ONE}/print")
def print_page(backend: Stores, campaign: Named, number: Numbered, saved: bool = False) -> Response:
    if (pieces := if_ready(checks.count_pieces, backend, campaign, number)) is None:
        return edition_page("counting", backend, campaign, number, Form.of([("saved", saved)]))
    return _page(backend, campaign, number, None, saved, pieces)


def _page(
    backend: Backend,
    campaign: str,
    number: int,
    form: Form | None,
    saved: bool = False,
    pieces: checks.Pieces | None = None,
) -> Response:
    order = open_order(backend, campaign, number)
    check = checks.check_order(order, pieces)
    if form is None:
        sections = [each.value for each in campaigns.settings_of(order.edition).rules.sections]
        form = layout_form.to_form(order.settings.print, sections, check.list_columns)
    return edition_page(
        "print",
        backend,
        campaign,
        number,
        form,
        check=check,
        titles={id: flyers.title_of(item) for id, item in order.items.items()},
        flyer=previews.previews_of(order, order.flyers[:1])[0],
        seeds=layout_form.seed_rows(form),
        exports=exports.EXPORTS,
        handovers=handovers.list_handovers(backend, campaign, number, Paging(limit=10)).items,
        page_sizes=PAGE_SIZES,
        profiles={"": "Coated paper, FOGRA39"} | {name: name for name in profiles_in(backend.settings.profile_dir)},
        saved=saved,
    )


@pages.get(f"{ONE}/groups/{{group}}/pages/{{page}}")
def page_image(
    backend: Stores,
    campaign: Named,
    number: Numbered,
    group: Numbered,
    page: Numbered,
    large: bool = False,
    stamp: str = "",
) -> Response:
    """`stamp` changes with the page, so an address that has the present one can be kept."""
    image, present = previews.page_image(backend, campaign, number, group, page, large)
    headers = {"Cache-Control": "private, max-age=86400"} if stamp == present else {}
    return Response(image, headers=headers, media_type="image/webp")


def _submit(
    backend: Backend, campaign: str, number: int, form: Form, action: Callable[[], object] | None = None
) -> Response:
    """The checklist's buttons send the layout's form too. What was typed there is saved first, or shown again."""
    try:
        present = campaigns.get_campaign(backend, campaign).print
        layout = layout_form.from_form(form, present)
        if layout != present:
            campaigns.change_campaign(backend, campaign, print=layout)
        if action:
            action()
    except REFUSALS as error:
        if "shown" not in form.values and action:
            raise
        return _page(backend, campaign, number, form.refused(error))
    return go_to(
        "campaigns", campaign, "editions", number, "print", saved=1 if layout != present or not action else None
    )


@pages.post(f"{ONE}/print")
def save_layout(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    return _submit(backend, campaign, number, Form(posted))


@pages.post(f"{ONE}/columns")
def save_columns(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    form = Form(posted)
    save = partial(campaigns.change_campaign, backend, campaign, customer_attributes=form.texts("customer_attributes"))
    return _submit(backend, campaign, number, form, save)


@pages.post(f"{ONE}/prices")
def confirm_prices(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    """Only the prices that the page showed are confirmed."""
    form = Form(posted)
    shown = checks.Confirmation(prices=dict(zip(form.texts("item"), form.texts("price"), strict=False)))
    confirm = partial(checks.confirm_prices, backend, campaign, number, shown if form.text("confirmed") else None)
    return _submit(backend, campaign, number, form, confirm)


@pages.post(f"{ONE}/lock")
def set_lock(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    lock = partial(editions.set_locked, backend, campaign, number, bool(posted.get("locked")))
    return _submit(backend, campaign, number, Form(posted), lock)


@pages.post(f"{ONE}/files/{{name}}")
def download(backend: Stores, campaign: Named, number: Numbered, name: Named, posted: Posted) -> Response:
    """By POST, because a mailing list's export marks the edition as mailed, which no other site's link may do."""
    form = Form(posted)
    handover = TypeAdapter(Count | None).validate_python(form.text("handover") or None)
    file = exports.open_export(backend, campaign, name, number, form.text("version") or None, handover=handover)
    return StreamingResponse(file.chunks, headers=file.headers, media_type=file.media_type)
