"""Liveness, readiness and metrics."""

from functools import partial

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from app.api.routing import router
from app.services.admin import health
from app.services.admin.health import Readiness
from app.storage.backend import Backend
from app.web.requests import Stores

public = APIRouter(tags=["operations"])
admin = router("operations")


@public.get("/healthz", openapi_extra={"security": []})
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@public.get("/readyz", responses={503: {"model": Readiness}}, openapi_extra={"security": []})
def is_ready(backend: Stores, response: Response) -> Readiness:
    """503 unless the database, the broker, a worker and a scheduler all answer."""
    state = health.readiness(backend)
    response.status_code = 200 if all(dict(state).values()) else 503
    return state


@admin.get("/metrics", response_class=PlainTextResponse)
def get_metrics(backend: Stores) -> bytes:
    """For Prometheus. Request figures are this process's own; jobs and workers are the whole service's."""
    shared = CollectorRegistry()
    state, up = health.readiness(backend), Gauge("flyerkit_up", "As in /readyz.", ["part"], registry=shared)
    for part, answers in state:
        up.labels(part).set(answers)
    if state.database:
        _measure_jobs(backend, shared)
    return generate_latest() + generate_latest(shared)


def _measure_jobs(backend: Backend, registry: CollectorRegistry) -> None:
    gauge = partial(Gauge, registry=registry)
    jobs = gauge("flyerkit_jobs", "Jobs that have not been pruned.", ["kind", "state"])
    for kind, state, count in health.job_counts(backend):
        jobs.labels(kind, state).set(count)
    gauge("flyerkit_workers", "Worker processes that have reported lately.").set(health.count_alive(backend, "worker"))
    gauge("flyerkit_queue_wait_seconds", "The age of the oldest queued job.").set(health.longest_wait(backend))
