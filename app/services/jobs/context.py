"""One attempt at a job: its progress, its lease and its last write."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from sqlalchemy import Connection, literal, select

from app.engine.types import Progress, silent
from app.services.common.records import by_id, lock_dataset
from app.services.jobs import queue
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import datasets

BEAT_SECONDS = 0.5
log = logging.getLogger(__name__)


class Interrupted(Exception):
    """The job was cancelled, ran out of time, or now belongs to another attempt."""


class Run:
    def __init__(self, backend: Backend, job: Record, watcher: Progress = silent) -> None:
        self.backend, self.job, self._watcher = backend, job, watcher
        self.share, self.stage = 0.0, "starting"
        self._lost_at: float | None = None
        with backend.db.read() as connection:
            self.dataset = by_id(connection, datasets, job.dataset_id)

    def progress(self, share: float, stage: str) -> None:
        if self._lost_at:
            raise Interrupted
        self.share, self.stage = max(self.share, min(share, 1.0)), stage
        self._watcher(self.share, stage)

    def renew(self) -> None:
        until = time.time() + self.backend.settings.lease_seconds
        with self.backend.db.write() as connection:
            held = queue.update_held(connection, self.job, lease_until=until, progress=self.share, stage=self.stage)
        self._note(held)

    def seconds_since_lost(self) -> float:
        """How long this attempt has been working for nothing."""
        with self.backend.db.read() as connection:
            self._note(bool(connection.scalar(select(queue.is_held(literal(self.job.token))))))
        return time.monotonic() - self._lost_at if self._lost_at else 0

    def _note(self, held: bool) -> None:
        if not held:
            self._lost_at = self._lost_at or time.monotonic()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction under the dataset's lock, which only the job's present holder gets."""
        with self.backend.db.write() as connection:
            lock_dataset(connection, self.job.dataset_id)
            if not queue.update_held(
                connection, self.job, lease_until=time.time() + self.backend.settings.lease_seconds
            ):
                raise Interrupted
            yield connection

    def succeed(self, connection: Connection, result: dict[str, Any]) -> None:
        """Call this in the transaction that makes the work visible, so that the two happen together, once."""
        queue.update_held(connection, self.job, **queue.ended("succeeded", progress=1, result=result))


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
