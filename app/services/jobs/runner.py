"""What a worker does with a job's id."""

import logging
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import Any

from sqlalchemy import select

from app import failpoints
from app.engine.methods.registry import warm_up
from app.engine.types import Progress, silent
from app.errors import FlyerkitError, Unavailable
from app.formats.read.options import Ambiguous
from app.logs import job_id
from app.services.jobs import queue
from app.services.jobs.context import Interrupted, JobContext, heartbeat
from app.services.jobs.jobs import without_quotes
from app.services.jobs.parts import Part, solve_next
from app.storage.backend import Backend
from app.storage.faults import store_fault
from app.storage.tables import JobRow

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobKind:
    """Functions are named as "module:function" under app.services, so that they are imported only when used."""

    work: str  # (JobContext) -> None
    solver: str | None = None  # (JobContext) -> Solver, with which other workers take parts of the job


JOB_KINDS = {
    "import": JobKind("datasets.import_job:run_import"),
    "undo": JobKind("datasets.undo:run_undo"),
    "edition": JobKind("editions.build_job:build_edition", "editions.ranges:range_solver"),
    "evaluation": JobKind("evaluation.jobs:run_evaluation", "evaluation.jobs:fold_solver"),
    "training": JobKind("classifiers.train_job:run_training", "classifiers.train_job:part_solver"),
    "refit": JobKind("classifiers.train_job:run_refit"),
    "backtest": JobKind("evaluation.jobs:run_backtest"),
}
_warming = threading.Thread(target=warm_up, daemon=True)
_claiming = threading.Lock()
_held: list[JobRow] = []  # the job that this process has claimed
_working: list[JobContext] = []  # that job, or the one that it helps with


def _function(name: str) -> Callable[[JobContext], Any]:
    return resolve_name(f"app.services.{name}")


def start_warming_up() -> None:
    """Load the engine while a worker waits for its first job. On a first start that means compiling it."""
    for kind in ("import", "edition"):
        _function(JOB_KINDS[kind].work)
    _warming.start()


def _wait_for_engine(context: JobContext) -> None:
    """The engine sets BLAS's thread count for the whole process, so a job must not overlap the warm-up."""
    while _warming.is_alive() and context.job.kind not in queue.CHANGES_DATA:
        context.progress(0, "preparing the engine")
        _warming.join(0.5)


def run_job(backend: Backend, uid: str, watcher: Progress = silent) -> None:
    with _claiming, backend.db.write() as session:
        job = queue.claim(session, uid, backend.settings.lease_seconds)
        _held[:] = [job] if job else []
    if job is None:  # a second message for it, or an earlier job must finish first
        return
    with _working_on(JobContext(backend, job, watcher)) as context:
        log.info("Started %s, attempt %d", job.kind, job.attempts)
        try:
            with heartbeat(context.renew_lease), _scratch_folder(backend, context.token):
                _wait_for_engine(context)
                failpoints.reach("job-claimed")
                _function(JOB_KINDS[job.kind].work)(context)
        except Interrupted:
            log.info("Interrupted")
        except Exception as error:
            _fail(context, error)
        else:
            log.info("Succeeded")


def help_job(backend: Backend, uid: str) -> None:
    """Solve parts of another worker's job. That worker meets any error too, and reports it."""
    with backend.db.read() as session:
        job = session.scalar(select(JobRow).filter_by(uid=uid, state="running"))
    if job is None or not (name := JOB_KINDS[job.kind].solver):
        return
    with _working_on(JobContext(backend, job)) as context, suppress(Interrupted, FlyerkitError):
        _wait_for_engine(context)
        solver = cache(lambda: _function(name)(context))

        def solve(part: Part) -> Any:
            result = solver()(part)
            with backend.db.read() as session:
                if context.is_outdated(session):  # the two workers may have read different rows
                    raise Interrupted
            return result

        while solve_next(context, solve):
            pass


def is_stuck() -> bool:
    """Whether this process still works on a job a whole lease after it was cancelled or timed out."""
    return any(each.seconds_since_lost() > each.backend.settings.lease_seconds for each in list(_working))


def give_back(backend: Backend) -> None:
    """Requeue the job of a process that is about to exit, without counting the attempt, and claim no more."""
    _claiming.acquire()
    for job in _held:
        try:
            with backend.db.write() as session:
                queue.update_held(session, job, **queue.GIVEN_BACK)
        finally:
            shutil.rmtree(backend.scratch / str(job.token), ignore_errors=True)


def _fail(context: JobContext, error: Exception) -> None:
    result = {"field": error.field, "choices": error.choices} if isinstance(error, Ambiguous) else None
    if isinstance(error, FlyerkitError):
        log.info("Refused: %s", error.title)  # the message itself may quote a customer's id
        reason = str(error)
    elif fault := store_fault(error):
        log.error("%s", fault)
        reason = str(fault)
        if isinstance(fault, Unavailable) and context.job.attempts < queue.MAX_ATTEMPTS:
            return  # it runs again when its lease ends
    else:
        log.exception("Failed")
        reason = f"An internal error ({type(error).__name__}) stopped the job. The worker's log has the details."
    with context.backend.db.write() as session:
        if context.is_outdated(session):
            reason, result = without_quotes(reason), None
        queue.update_held(session, context.job, **queue.ended("failed", error=reason, result=result))


@contextmanager
def _working_on(context: JobContext) -> Iterator[JobContext]:
    before = job_id.set(context.job.uid)
    _working.append(context)
    try:
        yield context
    finally:
        _working.remove(context)
        job_id.reset(before)


@contextmanager
def _scratch_folder(backend: Backend, token: str) -> Iterator[None]:
    """Temporary files hold customers' ids, so they go where `prune_scratch` finds them even after a kill."""
    folder, before = backend.scratch / token, tempfile.tempdir
    folder.mkdir()
    tempfile.tempdir = str(folder)
    try:
        yield
    finally:
        tempfile.tempdir = before
        shutil.rmtree(folder, ignore_errors=True)


def prune_scratch(backend: Backend) -> None:
    """Delete what killed jobs left on this machine."""
    folders = {path.name for path in backend.scratch.iterdir()}
    with backend.db.read() as session:
        folders -= set(session.scalars(select(JobRow.token).where(queue.IS_RUNNING)))
    for name in folders:
        shutil.rmtree(backend.scratch / name, ignore_errors=True)
