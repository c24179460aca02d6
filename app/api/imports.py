"""Getting rows into a dataset."""

from typing import Annotated, Any

from fastapi import Body, Form, Header, UploadFile
from pydantic import Field, field_validator

from app.api.routing import UploadRoute, router
from app.formats.read.options import ReadOptions
from app.formats.read.report import Preview
from app.services.common.paging import Page
from app.services.datasets import imports, posts, undo
from app.services.datasets.imports import Days, Import, Mode
from app.services.datasets.posts import MAX_POSTED, Interaction, PostResult
from app.services.jobs import jobs
from app.web.requests import Named, Numbered, Paged, Stores

admin = router("imports")
uploads = router("imports", UploadRoute)


class Upload(ReadOptions, Days):
    file: UploadFile
    mode: Mode = Field(
        "append", description="`replace` swaps the whole table for this file, in one step. It can be undone for a week."
    )

    @field_validator("names", mode="before")
    @classmethod
    def _one_field(cls, value: Any) -> Any:
        """FastAPI gathers a form's field into a list, but ours is one string of all the names."""
        return value[0] if isinstance(value, list) and len(value) == 1 else value

    def options(self) -> ReadOptions:
        return ReadOptions(**self.model_dump(exclude={"file", "mode", *Days.model_fields}))


UploadForm = Annotated[Upload, Form(media_type="multipart/form-data")]


@uploads.post("/datasets/{dataset:id}/imports", status_code=202)
def import_file(backend: Stores, dataset: Named, form: UploadForm) -> jobs.Job:
    """All or nothing. The job's result accounts for every row."""
    days = Days(starts=form.starts, ends=form.ends)
    job = imports.queue_import(backend, dataset, form.file.file, form.options(), form.mode, days, form.file.filename)
    return jobs.submit(backend, job)


@uploads.post("/datasets/{dataset:id}/previews")
def preview_file(backend: Stores, dataset: Named, form: UploadForm) -> Preview:
    """How the file would be read. Nothing is stored."""
    return imports.preview_import(
        backend, form.file.file, form.options(), dataset, "append" if form.starts else form.mode
    )


@admin.post("/datasets/{dataset:id}/interactions")
def post_interactions(
    backend: Stores,
    dataset: Named,
    interactions: Annotated[list[Interaction], Body(min_length=1, max_length=MAX_POSTED)],
    idempotency_key: Annotated[str | None, Header(description="A repeat of the request then stores nothing.")] = None,
) -> PostResult:
    """Stored before it answers. A line that a file or another post also has counts once."""
    return posts.post_interactions(backend, dataset, interactions, idempotency_key)


@admin.get("/datasets/{dataset:id}/imports")
def list_imports(backend: Stores, dataset: Named, paging: Paged) -> Page[Import]:
    return imports.list_imports(backend, dataset, paging)


@admin.delete("/datasets/{dataset:id}/imports/{number}", status_code=204)
def undo_import(backend: Stores, dataset: Named, number: Numbered) -> None:
    """Take an import out again. What it replaced comes back: a whole table for a week, anything else always."""
    undo.undo_import(backend, dataset, number)
