"""Tells Celery workers that a job is waiting. The job's row is the truth, so a lost message costs only time."""

import logging
import sqlite3
import threading
import time
from contextlib import closing

from celery import Celery
from kombu.transport.sqlalchemy import Transport as SqlTransport

from app.settings import Settings

REST_SECONDS = 5  # after a failure, so that a hung Redis does not slow every request
log = logging.getLogger(__name__)

SqlTransport.polling_interval = 0.03  # this transport rejects it as an option


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._file = None if settings.redis_url else settings.data_dir.resolve() / "broker.sqlite"
        self._lock = threading.Lock()
        self._resting_until = 0.0
        self.celery = Celery("flyerkit", set_as_current=False)
        self.celery.conf.update(
            broker_url=settings.redis_url or f"sqla+sqlite:///{self._file}",
            broker_connection_max_retries=None,
            task_default_queue="jobs",
            task_ignore_result=True,
            task_publish_retry=False,
            worker_enable_remote_control=False,
            # The SQLite transport acknowledges up to 2 s late, and has a single worker to share with.
            worker_prefetch_multiplier=1 if settings.redis_url else 0,
        )
        self._sending: dict[str, object] = {"max_retries": 0}
        if settings.redis_url:
            self.celery.conf.broker_transport_options = {"global_keyprefix": f"{settings.redis_prefix}:"}
            self._sending |= {"socket_timeout": 1, "socket_connect_timeout": 1}

    def declare(self) -> None:
        """Create the SQLite queue before several processes race to."""
        if self._file:
            with closing(sqlite3.connect(self._file)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            with self.celery.connection_for_write() as connection:
                connection.default_channel.queue_declare("jobs")

    def send(self, task: str, job: str) -> bool:
        """Whether the broker took the message."""
        with self._lock:
            if time.monotonic() < self._resting_until:
                return False
            try:
                with self.celery.connection_for_write(transport_options=self._sending) as connection:
                    self.celery.send_task(task, [job], connection=connection, ignore_result=True)
            except Exception as error:
                log.warning("The broker failed (%s); the scheduler will send the job again", type(error).__name__)
                self._resting_until = time.monotonic() + REST_SECONDS
                return False
        return True

    def is_up(self) -> bool:
        try:
            with self.celery.connection_for_write(transport_options=self._sending) as connection:
                connection.default_channel.queue_declare("jobs")
        except Exception:
            return False
        return True

    def prune(self) -> None:
        """The SQLite transport never deletes a delivered message."""
        if self._file:
            with closing(sqlite3.connect(self._file)) as connection, connection:
                connection.execute("DELETE FROM kombu_message WHERE NOT visible")
