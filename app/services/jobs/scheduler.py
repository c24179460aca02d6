"""The scheduler's round, and whether the service as a whole is ready."""

import time

from pydantic import BaseModel
from sqlalchemy import delete, func, select, update

from app.services.jobs import queue
from app.services.jobs.jobs import dispatch
from app.services.jobs.schedules import fire_due
from app.storage.backend import Backend
from app.storage.database import upsert
from app.storage.faults import if_stores_allow
from app.storage.tables import jobs, workers


class Readiness(BaseModel):
    database: bool
    broker: bool
    worker: bool
    scheduler: bool


def tick(backend: Backend) -> None:
    """Safe to run in several schedulers at once."""
    now = time.time()
    _recover_jobs(backend, now)
    try:
        fire_due(backend, now)
    finally:  # one schedule that cannot be read must not hold up every job
        dispatch(backend)


def _recover_jobs(backend: Backend, now: float) -> None:
    limit = backend.settings.job_time_limit_seconds
    lost, overdue = jobs.c.lease_until < now, jobs.c.started_at < now - limit
    died = f"Its worker died on each of {queue.MAX_ATTEMPTS} attempts. The usual cause is too little memory."
    outcomes = (
        (lost & (jobs.c.attempts < queue.MAX_ATTEMPTS), queue.REQUEUED),
        (lost, queue.ended("failed", error=died)),
        (overdue, queue.ended("failed", error=f"The job passed its time limit of {limit:g} seconds.")),
    )
    with backend.db.write() as connection:
        for condition, values in outcomes:
            connection.execute(update(jobs).where(jobs.c.state == "running", condition).values(values))


def report_alive(backend: Backend, worker: str, role: str = "worker") -> None:
    with backend.db.write() as connection:
        seen = {"seen_at": time.time()}
        connection.execute(
            upsert(connection, workers)
            .values(name=worker, role=role, **seen)
            .on_conflict_do_update(index_elements=["name"], set_=seen)
        )


def report_gone(backend: Backend, worker: str) -> None:
    with backend.db.write() as connection:
        connection.execute(delete(workers).where(workers.c.name == worker))


def live_workers(backend: Backend, role: str = "worker") -> int:
    recent = workers.c.seen_at > time.time() - backend.settings.lease_seconds
    with backend.db.read() as connection:
        return connection.execute(select(func.count()).where(recent, workers.c.role == role)).scalar_one()


def job_counts(backend: Backend) -> list[tuple[str, str, int]]:
    """Kind, state and how many."""
    with backend.db.read() as connection:
        counted = select(jobs.c.kind, jobs.c.state, func.count()).group_by(jobs.c.kind, jobs.c.state)
        return [(kind, state, count) for kind, state, count in connection.execute(counted)]


def longest_wait(backend: Backend) -> float:
    """Seconds since the oldest queued job was asked for."""
    with backend.db.read() as connection:
        oldest = connection.scalar(select(func.min(jobs.c.created_at)).where(jobs.c.state == "queued"))
    return time.time() - oldest if oldest else 0


def readiness(backend: Backend) -> Readiness:
    database = worker = scheduler = False
    with if_stores_allow():
        database, worker, scheduler = True, live_workers(backend) > 0, live_workers(backend, "scheduler") > 0
    broker = backend.broker.backlog() is not None
    return Readiness(database=database, broker=broker, worker=worker, scheduler=scheduler)
