"""The last look before print, and the printer's files."""

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import TypeAdapter

from app.console.forms import REFUSALS, Form, as_text
from app.console.pages.editions import ONE, edition_page
from app.console.rendering import go_to
from app.console.routing import Posted, router
from app.formats.write.flyers import PAGE_SIZES, PrintSettings
from app.services.campaigns import campaigns
from app.services.campaigns.settings import CampaignSettings
from app.services.common.fields import Count
from app.services.common.paging import Paging
from app.services.editions import editions, flyers
from app.services.printing import checks, exports, handovers
from app.storage.backend import Backend
from app.web.requests import Named, Numbered, Stores

pages = router()
BY = " × "  # between the width and height of a page size that has no name


@pages.get(f"{ONE}/print")
def print_page(backend: Stores, campaign: Named, number: Numbered, saved: bool = False) -> Response:
    edition = editions.get_edition(backend, campaign, number)
    layout = (edition.settings if edition.locked else campaigns.get_campaign(backend, campaign)).print
    size = layout.page_size if isinstance(layout.page_size, str) else BY.join(map(as_text, layout.page_size))
    form = Form.of((dict(layout) | {"page_size": size}).items())
    return _page(backend, campaign, number, form, saved)


def _page(backend: Backend, campaign: str, number: int, form: Form, saved: bool = False) -> Response:
    return edition_page(
        "print",
        backend,
        campaign,
        number,
        form,
        check=checks.check_print(backend, campaign, number),
        titles=flyers.printed_titles(backend, campaign, [number]),
        exports=exports.EXPORTS,
        handovers=handovers.list_handovers(backend, campaign, number, Paging(limit=10)).items,
        page_sizes=PAGE_SIZES,
        saved=saved,
    )


@pages.post(f"{ONE}/print")
def save_layout(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    form = Form(posted)
    try:
        given = {name: form.text(name) for name in PrintSettings.model_fields}
        size = given["page_size"]
        layout = PrintSettings.model_validate(given | {"page_size": size.split(BY) if BY in size else size})
        _save(backend, campaign, print=layout)
    except REFUSALS as error:
        return _page(backend, campaign, number, form.refused(error))
    return go_to("campaigns", campaign, "editions", number, "print", saved=1)


@pages.post(f"{ONE}/columns")
def save_columns(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    _save(backend, campaign, customer_attributes=Form(posted).texts("customer_attributes"))
    return go_to("campaigns", campaign, "editions", number, "print")


def _save(backend: Backend, campaign: str, **changes: object) -> None:
    kept = campaigns.get_campaign(backend, campaign).model_dump(include=set(CampaignSettings.model_fields))
    campaigns.put_campaign(backend, campaign, CampaignSettings.model_validate(kept | changes))


@pages.post(f"{ONE}/prices")
def confirm_prices(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    form = Form(posted)
    shown = checks.Confirmation(prices=dict(zip(form.texts("item"), form.texts("price"), strict=False)))
    checks.confirm_prices(backend, campaign, number, shown if form.text("confirmed") else None)
    return go_to("campaigns", campaign, "editions", number, "print")


@pages.post(f"{ONE}/lock")
def set_lock(backend: Stores, campaign: Named, number: Numbered, posted: Posted) -> Response:
    editions.set_locked(backend, campaign, number, bool(posted.get("locked")))
    return go_to("campaigns", campaign, "editions", number, "print")


@pages.post(f"{ONE}/files/{{name}}")
def download(backend: Stores, campaign: Named, number: Numbered, name: Named, posted: Posted) -> Response:
    """By POST, because a mailing list's export marks the edition as mailed, which no other site's link may do."""
    form = Form(posted)
    handover = TypeAdapter(Count | None).validate_python(form.text("handover") or None)
    file = exports.open_export(backend, campaign, name, number, form.text("version") or None, handover=handover)
    return StreamingResponse(file.chunks, headers=file.headers, media_type=file.media_type)
