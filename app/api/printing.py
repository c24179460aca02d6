"""An edition's files, the check before print, and a dataset's pictures."""

from typing import Annotated

from fastapi import Form, Query, Response, UploadFile
from fastapi.responses import StreamingResponse

from app.api.editions import ONE, WhichEdition
from app.api.routing import AdminRoute, IsAdmin, ReaderRoute, router
from app.services.common.paging import Page
from app.services.datasets import pictures
from app.services.printing import checks, exports, handovers
from app.services.printing.checks import PrintCheck
from app.web.requests import Named, Numbered, Paged, Stores


class PictureRoute(AdminRoute):
    max_bytes = pictures.MAX_ZIP_BYTES


class JpegResponse(Response):
    media_type = "image/jpeg"


readers, admin, uploads = router("printing", ReaderRoute), router("printing"), router("printing", PictureRoute)
PICTURES = "/datasets/{dataset:id}/pictures"

WhichVersion = Annotated[str | None, Query(max_length=20, description="Only this version, such as V03.")]
WhichHandover = Annotated[int | None, Query(ge=1, le=2**31 - 1, description="As it was at this handover. Admin only.")]


def _serve(name: str, export: exports.Export) -> None:
    @(readers if export.for_readers else admin).get(
        f"/campaigns/{{campaign:id}}/{name}",
        name="export_" + name.replace(".", "_").replace("-", "_"),
        summary=f"Export {name}",
        description=export.description,
        response_class=StreamingResponse,
        responses={200: {"content": {export.media_type: {}}}},
    )
    def download(
        is_admin: IsAdmin,
        backend: Stores,
        campaign: Named,
        edition: WhichEdition = None,
        version: WhichVersion = None,
        handover: WhichHandover = None,
    ) -> StreamingResponse:
        file = exports.open_export(
            backend, campaign, name, edition, version, "shop" if is_admin else "reader", handover if is_admin else None
        )
        return StreamingResponse(file.chunks, headers=file.headers, media_type=file.media_type)


for name, export in exports.EXPORTS.items():
    _serve(name, export)


@admin.get(f"{ONE}/print-check")
def check_print(backend: Stores, campaign: Named, number: Numbered) -> PrintCheck:
    """Copies by version, and all that is missing or doubtful in the prices, titles, pictures and addresses."""
    return checks.check_print(backend, campaign, number)


@admin.get(f"{ONE}/handovers")
def list_handovers(backend: Stores, campaign: Named, number: Numbered, paging: Paged) -> Page[handovers.Handover]:
    """Each state of the edition in which a printer's file was downloaded."""
    return handovers.list_handovers(backend, campaign, number, paging)


@admin.put(f"{ONE}/price-confirmation")
def confirm_prices(
    backend: Stores, campaign: Named, number: Numbered, shown: checks.Confirmation | None = None
) -> PrintCheck:
    """Let this edition print the prices that were read off receipts."""
    return checks.confirm_prices(backend, campaign, number, shown or checks.Confirmation())


@admin.delete(f"{ONE}/price-confirmation")
def withdraw_price_confirmation(backend: Stores, campaign: Named, number: Numbered) -> PrintCheck:
    return checks.confirm_prices(backend, campaign, number, None)


@uploads.post(PICTURES)
def upload_pictures(
    backend: Stores,
    dataset: Named,
    file: UploadFile,
    new_ids: Annotated[bool, Form(description="Take them though few belong to an item.")] = False,
) -> pictures.PictureUpload:
    """A picture or a zip of them, each named as an item's `image` says, after the item, or `logo`. All or nothing."""
    return pictures.upload_pictures(backend, dataset, file.file, new_ids, file.filename or "")


@admin.get(PICTURES)
def list_pictures(backend: Stores, dataset: Named, paging: Paged) -> Page[str]:
    return pictures.list_pictures(backend, dataset, paging)


@admin.delete(PICTURES, status_code=204)
def delete_pictures(backend: Stores, dataset: Named) -> None:
    pictures.delete_pictures(backend, dataset)


@admin.get(f"{PICTURES}/{{picture:id}}", response_class=JpegResponse)
def get_picture(backend: Stores, dataset: Named, picture: Named, thumbnail: bool = False) -> JpegResponse:
    return JpegResponse(pictures.read_picture(backend, dataset, picture, thumbnail=thumbnail))
