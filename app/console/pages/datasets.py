"""Datasets and what has been imported into them."""

from fastapi import Response

from app.console.background import if_ready
from app.console.edits import guarded, if_outdated
from app.console.forms import REFUSALS, Form
from app.console.rendering import go_to, render
from app.console.routing import Posted, Rows, router
from app.services.common.paging import Paging
from app.services.datasets import datasets, imports, pictures
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
SHOP = ("currency", "locale", "time_zone")


@pages.get("/datasets")
def list_datasets(backend: Stores, paging: Rows) -> Response:
    return render("datasets", page=datasets.list_datasets(backend, paging))


@pages.get("/datasets/{dataset:id}")
def show_dataset(backend: Stores, dataset: Named, paging: Rows, saved: bool = False) -> Response:
    return _page(backend, dataset, guarded(_saved_form(backend, dataset), SHOP), paging, saved)


def _saved_form(backend: Backend, dataset: str) -> Form:
    summary = datasets.get_summary(backend, dataset)
    return Form.of(zip(SHOP, (summary.currency, summary.locale, summary.time_zone or "UTC"), strict=True))


@pages.post("/datasets/{dataset:id}/settings")
def save_settings(backend: Stores, dataset: Named, posted: Posted) -> Response:
    form, kept = Form(posted), datasets.get_summary(backend, dataset).model_dump(include={"kind", "scale"})
    if merged := if_outdated(form, _saved_form(backend, dataset), SHOP):
        return _page(backend, dataset, merged, Paging())
    try:
        datasets.put_dataset(
            backend, dataset, datasets.DatasetSettings(**kept | {name: form.text(name) for name in SHOP})
        )
    except REFUSALS as error:
        return _page(backend, dataset, form.refused(error, near="time_zone"), Paging())
    return go_to("datasets", dataset, saved=1)


def _page(backend: Backend, dataset: str, form: Form, paging: Paging, saved: bool = False) -> Response:
    summary = datasets.get_summary(backend, dataset)
    return render(
        "dataset",
        form,
        time_zones=datasets.time_zones(),
        dataset=summary,
        saved=saved,
        zone=summary.time_zone,
        counts=if_ready(datasets.get_dataset, backend, dataset),
        attributes=datasets.attribute_names(backend, dataset),
        page=imports.list_imports(backend, dataset, paging),
        pictures=pictures.list_pictures(backend, dataset, Paging(limit=0)).total,
        job=jobs.last_job(backend, dataset, "import", dataset),
    )


@pages.post("/datasets/{dataset:id}/delete")
def delete_dataset(backend: Stores, dataset: Named) -> Response:
    datasets.delete_dataset(backend, dataset)
    return go_to("datasets")
