"""The Celery app. Its tasks take a job's id and nothing else."""

from typing import Any

from celery import signals

from app import logs
from app.settings import Settings
from app.storage.backend import Backend
from app.storage.jobs import HELP_JOB, RUN_JOB

HARD_LIMIT_GRACE_SECONDS = 30

backend = Backend(Settings())
celery = backend.broker.celery
celery.conf.update(
    worker_pool_start_method="spawn",  # a fork after polars or BLAS has run hangs
    worker_proc_alive_timeout=120,
    worker_concurrency=backend.settings.worker_processes,
    task_time_limit=backend.settings.job_time_limit_seconds + HARD_LIMIT_GRACE_SECONDS,
    imports=["workers.tasks"],
)


@celery.task(name=RUN_JOB)
def run_job(uid: str) -> None:
    from app.services import jobs, runner

    runner.run_job(backend, uid)
    jobs.dispatch(backend)  # those that waited for this one


@celery.task(name=HELP_JOB)
def help_job(uid: str) -> None:
    from app.services import runner

    runner.help_job(backend, uid)


@signals.setup_logging.connect
def _log_as_json(**_: Any) -> None:
    logs.configure()


@signals.worker_process_init.connect
def _warm_up(**_: Any) -> None:
    from app.services import runner

    runner.start_warming_up()
