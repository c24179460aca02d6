"""The Celery app. Its tasks take a job's id and nothing else."""

from app.services.jobs import jobs, runner
from app.services.jobs.queue import HELP_JOB, RUN_JOB
from app.settings import Settings
from app.storage.backend import Backend
from workers.failures import logging_failure

backend = Backend(Settings())
celery = backend.broker.celery


@celery.task(name=RUN_JOB)
def run_job(uid: str) -> None:
    with logging_failure():
        runner.run_job(backend, uid)
        jobs.dispatch(backend)  # those that waited for this one


@celery.task(name=HELP_JOB)
def help_job(uid: str) -> None:
    with logging_failure():
        runner.help_job(backend, uid)
