"""Liveness, readiness and metrics."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from app.api.routing import router
from app.services import upkeep
from app.services.upkeep import Readiness
from app.web.requests import Stores

public = APIRouter(tags=["operations"])
admin = router("operations")


@public.get("/healthz", openapi_extra={"security": []})
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@public.get("/readyz", responses={503: {"model": Readiness}}, openapi_extra={"security": []})
def is_ready(backend: Stores, response: Response) -> Readiness:
    """503 unless the database, the broker and a worker all answer."""
    state = upkeep.readiness(backend)
    response.status_code = 200 if all(dict(state).values()) else 503
    return state


@admin.get("/metrics", response_class=PlainTextResponse)
def get_metrics(backend: Stores) -> bytes:
    """For Prometheus. Request figures are this process's own; jobs and workers are the whole service's."""
    shared = CollectorRegistry()
    jobs = Gauge("flyerkit_jobs", "Jobs that have not been pruned.", ["kind", "state"], registry=shared)
    for kind, state, count in upkeep.job_counts(backend):
        jobs.labels(kind, state).set(count)
    Gauge("flyerkit_workers", "Workers that have reported lately.", registry=shared).set(upkeep.live_workers(backend))
    return generate_latest() + generate_latest(shared)
