"""Datasets and what has been imported into them."""

from fastapi import Response

from app.console.rendering import go_to, render
from app.console.routing import Rows, router
from app.services.common.paging import Paging
from app.services.datasets import datasets, imports, pictures
from app.services.jobs import jobs
from app.web.requests import Named, Stores

pages = router()


@pages.get("/datasets")
def list_datasets(backend: Stores, paging: Rows) -> Response:
    return render("datasets", page=datasets.list_datasets(backend, paging))


@pages.get("/datasets/{dataset:id}")
def show_dataset(backend: Stores, dataset: Named, paging: Rows) -> Response:
    return render(
        "dataset",
        dataset=datasets.get_dataset(backend, dataset),
        attributes=datasets.attribute_names(backend, dataset),
        page=imports.list_imports(backend, dataset, paging),
        pictures=pictures.list_pictures(backend, dataset, Paging(limit=0)).total,
        job=jobs.last_job(backend, dataset, "import", dataset),
    )


@pages.post("/datasets/{dataset:id}/delete")
def delete_dataset(backend: Stores, dataset: Named) -> Response:
    datasets.delete_dataset(backend, dataset)
    return go_to("datasets")
