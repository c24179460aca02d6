"""Datasets, their evaluation and their export."""

import tempfile
from collections.abc import Iterator
from typing import IO

from fastapi.responses import StreamingResponse

from app.api.routing import router
from app.formats.read.options import TableName
from app.services.common.paging import Page
from app.services.datasets import datasets
from app.services.datasets.datasets import Dataset, DatasetSettings, DatasetSummary
from app.services.evaluation import requests
from app.services.jobs import jobs
from app.web.requests import Named, Paged, Stores

admin = router("datasets")


class ParquetResponse(StreamingResponse):
    media_type = "application/vnd.apache.parquet"


@admin.get("/datasets")
def list_datasets(backend: Stores, paging: Paged) -> Page[DatasetSummary]:
    return datasets.list_datasets(backend, paging)


@admin.put("/datasets/{dataset:id}")
def put_dataset(backend: Stores, dataset: Named, settings: DatasetSettings) -> Dataset:
    return datasets.put_dataset(backend, dataset, settings)


@admin.get("/datasets/{dataset:id}")
def get_dataset(backend: Stores, dataset: Named) -> Dataset:
    return datasets.get_dataset(backend, dataset)


@admin.delete("/datasets/{dataset:id}", status_code=204)
def delete_dataset(backend: Stores, dataset: Named) -> None:
    """Refused while a campaign or classifier uses it."""
    datasets.delete_dataset(backend, dataset)


@admin.get("/datasets/{dataset:id}/{table}.parquet", response_class=ParquetResponse)
def export_table(backend: Stores, dataset: Named, table: TableName) -> ParquetResponse:
    """One table, in a form that imports again without loss."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it outlives this call)
    datasets.export_table(backend, dataset, table, file)
    return ParquetResponse(_drain(file), headers={"Content-Disposition": f'attachment; filename="{table}.parquet"'})


def _drain(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while piece := file.read(1 << 20):
            yield piece


@admin.post("/datasets/{dataset:id}/evaluations", status_code=202)
def evaluate(backend: Stores, dataset: Named, settings: requests.EvaluationSettings | None = None) -> jobs.Job:
    """Cross-validated RMSE and hits of each method at each number of groups, with Welch's t-tests."""
    return jobs.submit(backend, requests.queue_evaluation(backend, dataset, settings or requests.EvaluationSettings()))
