"""Jobs: their progress, their outcome, and why one failed."""

from typing import Literal

from fastapi import Response
from fastapi.responses import JSONResponse

from app.console.rendering import go_to, render
from app.console.routing import Rows, router
from app.services.jobs import jobs
from app.web.requests import Named, Stores

pages = router()


@pages.get("/jobs")
def list_jobs(backend: Stores, paging: Rows, state: Literal["", jobs.State] = "") -> Response:
    page = jobs.list_jobs(backend, paging, state=state)
    return render("jobs", page=page, state=state, zones=jobs.time_zones_of(backend, page.items))


@pages.get("/jobs/{uid}")
def show_job(backend: Stores, uid: Named) -> Response:
    """A job that has succeeded leads on to what it made. An import's page is its report."""
    job = jobs.get_job(backend, uid)
    match job.kind if job.state == "succeeded" and not job.subject_deleted else None, job.result:
        case "edition", {"edition": number}:
            return go_to("campaigns", job.subject, "editions", number)
        case "backtest", _:
            return go_to("campaigns", job.subject, "gain")
        case "evaluation", _:
            return go_to("datasets", job.subject, "evaluation")
        case "training", _:
            return go_to("classifiers", job.subject)
    return render("job", job=job, zone=jobs.time_zones_of(backend, [job]).get(job.id))


@pages.get("/jobs/{uid}/progress")
def job_progress(backend: Stores, uid: Named) -> Response:
    job = jobs.get_job(backend, uid)
    return JSONResponse(job.model_dump(include={"finished_at", "progress", "stage"}, mode="json"))


@pages.post("/jobs/{uid}/cancel")
def cancel_job(backend: Stores, uid: Named) -> Response:
    return go_to("jobs", jobs.cancel_job(backend, uid).id)


@pages.post("/jobs/{uid}/retry")
def retry_job(backend: Stores, uid: Named) -> Response:
    return go_to("jobs", jobs.retry_job(backend, uid).id)
