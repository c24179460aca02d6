"""One round of the scheduler: recover lost jobs, fire schedules, and send what may start."""

import time

from app.services.jobs import queue
from app.services.jobs.jobs import dispatch
from app.services.jobs.schedules import fire_due
from app.storage.backend import Backend
from app.storage.tables import JobRow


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
    lost, overdue = JobRow.lease_until < now, JobRow.started_at < now - limit
    died = f"Its worker died on each of {queue.MAX_ATTEMPTS} attempts. The usual cause is too little memory."
    outcomes = (
        (lost & (JobRow.attempts < queue.MAX_ATTEMPTS), queue.REQUEUED),
        (lost, queue.ended("failed", error=died)),
        (overdue, queue.ended("failed", error=f"The job passed its time limit of {limit:g} seconds.")),
    )
    with backend.db.write() as session:
        for condition, values in outcomes:
            queue.update_where(session, values, queue.IS_RUNNING, condition)
