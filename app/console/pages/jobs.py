"""Jobs: their progress, their outcome, and why one failed."""

from typing import Literal

from fastapi import Response
from fastapi.responses import JSONResponse

from app.console.rendering import go_to, render
from app.console.routing import Rows, router
from app.services.campaigns import campaigns
from app.services.common.paging import Paging
from app.services.editions.editions import list_editions
from app.services.jobs import jobs
from app.storage.backend import Backend
from app.web.requests import Named, Stores

pages = router()
CAMPAIGNS_OFFERED = 3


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
    onward = _campaigns_on(backend, job.subject) if (job.kind, job.state) == ("import", "succeeded") else {}
    return render("job", job=job, zone=jobs.time_zones_of(backend, [job]).get(job.id), campaigns=onward)


def _campaigns_on(backend: Backend, dataset: str) -> dict[str, int | None]:
    """The first few, each with its last edition that went to print."""
    listed = [
        each.name for each in campaigns.list_campaigns(backend, Paging(limit=1000)).items if each.dataset == dataset
    ]
    return {
        name: next((each.edition for each in list_editions(backend, name, Paging()).items if each.exported_at), None)
        for name in listed[:CAMPAIGNS_OFFERED]
    }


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
