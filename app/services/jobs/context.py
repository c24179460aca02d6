"""What a job's function is given: one attempt's progress, lease and transactions."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from app import failpoints
from app.engine.types import Progress, silent
from app.services.common.rows import by_id, lock_dataset
from app.services.jobs import queue
from app.storage.backend import Backend
from app.storage.tables import DatasetRow, JobRow

BEAT_SECONDS = 0.5
log = logging.getLogger(__name__)


class Interrupted(Exception):
    """The job was cancelled, ran out of time, or now belongs to another attempt."""


class JobContext:
    def __init__(self, backend: Backend, job: JobRow, watcher: Progress = silent) -> None:
        assert job.token is not None and job.revision is not None, "the job must have been claimed"
        self.backend, self.job, self.token, self.revision = backend, job, job.token, job.revision
        self.share, self.stage, self._watcher = 0.0, "starting", watcher
        self._lost_at: float | None = None
        with backend.db.read() as session:
            self.dataset = by_id(session, DatasetRow, job.dataset_id)

    def progress(self, share: float, stage: str) -> None:
        if self._lost_at:
            raise Interrupted
        self.share, self.stage = max(self.share, min(share, 1.0)), stage
        self._watcher(self.share, stage)
        failpoints.reach("job-progress")

    def renew_lease(self) -> None:
        with self.backend.db.write() as session:
            self._note(self._renew(session, progress=self.share, stage=self.stage))

    def _renew(self, session: Session, **values: object) -> bool:
        until = time.time() + self.backend.settings.lease_seconds
        return queue.update_held(session, self.job, lease_until=until, **values)

    def seconds_since_lost(self) -> float:
        """How long ago this attempt was found to have lost its job, or 0 if it still holds it."""
        with self.backend.db.read() as session:
            self._note(bool(session.scalar(select(queue.is_held(self.token)))))
        return time.monotonic() - self._lost_at if self._lost_at else 0

    def _note(self, held: bool) -> None:
        if not held:
            self._lost_at = self._lost_at or time.monotonic()

    def is_outdated(self, session: Session) -> bool:
        """Whether an erasure or a lifted suppression has changed how the job's revision reads."""
        return by_id(session, DatasetRow, self.dataset.id).rewritten_at > self.revision

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction under the dataset's lock. It raises Interrupted if this attempt no longer holds the job."""
        with self.backend.db.write() as session:
            lock_dataset(session, self.dataset.id)
            if not self._renew(session):
                raise Interrupted
            yield session

    def succeed(self, session: Session, result: BaseModel | Mapping[str, object]) -> None:
        """Call this in the transaction that makes the work visible, so that the two happen together, once."""
        stored = result.model_dump(mode="json", by_alias=True) if isinstance(result, BaseModel) else result
        queue.update_held(session, self.job, **queue.ended("succeeded", progress=1, result=stored))
        failpoints.reach("job-commit")


@contextmanager
def heartbeat(renew: Callable[[], None]) -> Iterator[None]:
    stopped = threading.Event()

    def beat() -> None:
        while not stopped.wait(BEAT_SECONDS):
            try:
                renew()
            except Exception as error:
                log.warning("A heartbeat did not reach the database (%s)", type(error).__name__)

    thread = threading.Thread(target=copy_context().run, args=(beat,), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
