"""What a worker does with a job's id."""

import logging
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from sqlalchemy import select

from app.engine.methods.registry import warm_up
from app.engine.types import Progress, silent
from app.errors import BadInput, FlyerkitError, Unavailable
from app.formats.read.options import Ambiguous
from app.logs import job_id
from app.services.common.records import by_id, erased_since
from app.services.jobs import queue
from app.services.jobs.context import Interrupted, Run, heartbeat
from app.services.jobs.jobs import upload_key, without_quotes
from app.services.jobs.parts import Part, Solver, solve_next
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.faults import store_fault
from app.storage.tables import datasets, jobs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobKind:
    """Functions are named as "module:function", so that a command imports only the jobs that it runs."""

    work: str  # (run) -> None
    solver: str | None = None  # (run) -> Solver, with which other workers take parts of the job


JOB_KINDS = {
    "import": JobKind("app.services.datasets.import_job:run_import"),
    "edition": JobKind(
        "app.services.editions.build_job:build_edition", "app.services.editions.sharding:scoring_solver"
    ),
    "evaluation": JobKind("app.services.evaluation.jobs:run_evaluation", "app.services.evaluation.jobs:fold_solver"),
    "training": JobKind(
        "app.services.classifiers.train_job:run_training", "app.services.classifiers.train_job:part_solver"
    ),
    "refit": JobKind("app.services.classifiers.train_job:run_refit"),
    "backtest": JobKind("app.services.evaluation.jobs:run_backtest"),
}
_warming = threading.Thread(target=warm_up, daemon=True)
_claiming = threading.Lock()
_held: list[Record] = []  # the job that this process has claimed
_working: list[Run] = []  # that job, or the one that it helps with


def start_warming_up() -> None:
    """Load the engine while a worker waits for its first job. On a first start that means compiling it."""
    for kind in ("import", "edition"):
        resolve_name(JOB_KINDS[kind].work)
    _warming.start()


def _wait_for_engine(run: Run) -> None:
    """The engine sets BLAS's thread count for the whole process, so it runs once at a time."""
    while _warming.is_alive() and run.job.kind != "import":
        run.progress(0, "preparing the engine")
        _warming.join(0.5)


def run_job(backend: Backend, uid: str, watcher: Progress = silent) -> None:
    with _claiming, backend.db.write() as connection:
        job = queue.claim(connection, uid, backend.settings.lease_seconds)
        _held[:] = [job] if job else []
    if job is None:  # a second message, or not its turn yet
        return
    with _working_on(Run(backend, job, watcher)) as run:
        log.info("Started %s, attempt %d", job.kind, job.attempts)
        try:
            with heartbeat(run.renew), _scratch_folder(backend, job.token):
                _wait_for_engine(run)
                resolve_name(JOB_KINDS[job.kind].work)(run)
        except Interrupted:
            log.info("Interrupted")
        except Exception as error:
            _fail(run, error)
        else:
            log.info("Succeeded")
            if job.kind == "import":
                backend.files.delete(upload_key(uid))


def help_job(backend: Backend, uid: str) -> None:
    with backend.db.read() as connection:
        job = connection.execute(select(jobs).where(jobs.c.uid == uid, jobs.c.state == "running")).first()
    if job is None or not (prepare := JOB_KINDS[job.kind].solver):
        return
    with _working_on(Run(backend, job)) as run, suppress(Interrupted, FlyerkitError):  # the job's own worker reports
        _wait_for_engine(run)
        solver = cache(lambda: resolve_name(prepare)(run))
        while solve_next(run, lambda: partial(_solve_for_another, run, solver())):
            pass


def _solve_for_another(run: Run, solve: Solver, part: Part) -> Any:
    """After an erasure this worker may have read other rows than the job's own did, which then finishes alone."""
    result = solve(part)
    with run.backend.db.read() as connection:
        if by_id(connection, datasets, run.job.dataset_id).rewritten_at > run.job.revision:
            raise Interrupted
    return result


def is_stuck() -> bool:
    """Whether this process still works on a job that was cancelled, or passed its time limit, a lease ago."""
    return any(run.seconds_since_lost() > run.backend.settings.lease_seconds for run in list(_working))


def give_back(backend: Backend) -> None:
    """For a process that is about to exit: it claims no more, and its job runs again at no cost of an attempt."""
    _claiming.acquire()
    for job in _held:
        try:
            with backend.db.write() as connection:
                queue.update_held(connection, job, **queue.GIVEN_BACK)
        finally:
            shutil.rmtree(backend.scratch / job.token, ignore_errors=True)


def _fail(run: Run, error: Exception) -> None:
    result = {"field": error.field, "choices": error.choices} if isinstance(error, Ambiguous) else None
    if isinstance(error, FlyerkitError):
        log.info("Refused: %s", error.title)  # the message itself may quote a customer's id
        reason = str(error)
    elif fault := store_fault(error):
        log.error("%s", fault)
        reason = str(fault)
        if isinstance(fault, Unavailable) and run.job.attempts < queue.MAX_ATTEMPTS:
            return  # it runs again when its lease ends
    else:
        log.exception("Failed")
        reason = f"An internal error ({type(error).__name__}) stopped the job. The worker's log has the details."
    with run.backend.db.write() as connection:
        if erased_since(connection, run.job.dataset_id, run.job.revision):
            reason, result = without_quotes(reason), None
        held = queue.update_held(connection, run.job, **queue.ended("failed", error=reason, result=result))
        if held and isinstance(error, BadInput):  # a retry would fail alike
            run.backend.files.delete(upload_key(run.job.uid))


@contextmanager
def _working_on(run: Run) -> Iterator[Run]:
    before = job_id.set(run.job.uid)
    _working.append(run)
    try:
        yield run
    finally:
        _working.remove(run)
        job_id.reset(before)


@contextmanager
def _scratch_folder(backend: Backend, token: str) -> Iterator[None]:
    """Temporary files hold customers' ids, so they go where the sweep finds them even after a kill."""
    folder, before = backend.scratch / token, tempfile.tempdir
    folder.mkdir()
    tempfile.tempdir = str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = before
        shutil.rmtree(folder, ignore_errors=True)
