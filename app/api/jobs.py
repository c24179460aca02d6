"""Jobs."""

from app.api.routing import router
from app.services.common.fields import Name
from app.services.common.paging import Page
from app.services.jobs import jobs
from app.services.jobs.jobs import Job, State
from app.web.requests import Named, Paged, Stores

admin = router("jobs")


@admin.get("/jobs")
def list_jobs(
    backend: Stores, paging: Paged, state: State | None = None, kind: Name | None = None, subject: Name | None = None
) -> Page[Job]:
    """Newest first."""
    return jobs.list_jobs(backend, paging, state=state, kind=kind, subject=subject)


@admin.get("/jobs/{id:id}")
def get_job(backend: Stores, id: Named) -> Job:
    return jobs.get_job(backend, id)


@admin.post("/jobs/{id:id}/cancel")
def cancel_job(backend: Stores, id: Named) -> Job:
    """Nothing that the job has done becomes visible."""
    return jobs.cancel_job(backend, id)


@admin.post("/jobs/{id:id}/retry", status_code=202)
def retry_job(backend: Stores, id: Named) -> Job:
    return jobs.retry_job(backend, id)
