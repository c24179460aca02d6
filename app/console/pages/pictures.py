"""A dataset's pictures."""

from fastapi import Response

from app.console.forms import REFUSALS, Form
from app.console.rendering import go_to, render
from app.console.routing import PageRoute, Posted, Rows, router
from app.services.common.fields import Name
from app.services.common.paging import Paging
from app.services.datasets import pictures
from app.storage.backend import Backend
from app.web.requests import Named, Stores


class PictureRoute(PageRoute):
    max_bytes = pictures.MAX_ZIP_BYTES


pages, uploads = router(), router(PictureRoute)
ALL = "/datasets/{dataset:id}/pictures"
PICTURES_A_PAGE = 48


@pages.get(ALL)
def pictures_page(backend: Stores, dataset: Named, paging: Rows) -> Response:
    return _page(backend, dataset, Form(), paging.offset)


@uploads.post(ALL)
def upload_pictures(backend: Stores, dataset: Named, posted: Posted) -> Response:
    form = Form(posted)
    try:
        upload = pictures.upload_pictures(backend, dataset, form.file(), bool(form.text("new_ids")), form.file_name)
        return _page(backend, dataset, form, upload=upload)
    except REFUSALS as error:
        return _page(backend, dataset, form.refused(error))


def _page(
    backend: Backend, dataset: str, form: Form, offset: int = 0, upload: pictures.PictureUpload | None = None
) -> Response:
    page = pictures.list_pictures(backend, dataset, Paging(offset=offset, limit=PICTURES_A_PAGE))
    return render("pictures", form, dataset=dataset, page=page, upload=upload)


@pages.post(f"{ALL}/delete")
def delete_pictures(backend: Stores, dataset: Named) -> Response:
    pictures.delete_pictures(backend, dataset)
    return go_to("datasets", dataset, "pictures")


@pages.get("/datasets/{dataset:id}/picture")
def thumbnail(backend: Stores, dataset: Named, name: Name) -> Response:
    return Response(pictures.read_picture(backend, dataset, name, thumbnail=True), media_type="image/jpeg")
