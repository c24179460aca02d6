"""Tells Celery workers that a job is waiting. The job is stored in the database, so a lost message only delays it."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from celery import Celery
from kombu.connection import Connection
from kombu.transport.sqlalchemy import Transport as SqlTransport

from app.settings import Settings
from app.storage.redis_address import broker_url

log = logging.getLogger(__name__)

SqlTransport.polling_interval = 0.05  # this transport rejects it as an option


class Broker:
    def __init__(self, settings: Settings) -> None:
        self._file = None if settings.redis_url else settings.data_dir.resolve() / "broker.sqlite"
        self._lock = threading.Lock()
        self._rest = settings.lease_seconds / 4  # after a failure, so that a hung Redis does not slow every request
        self._resting_until = 0.0
        self.celery = Celery("flyerkit", set_as_current=False)
        self.celery.conf.update(
            broker_url=broker_url(settings.redis_url) if settings.redis_url else f"sqla+sqlite:///{self._file}",
            broker_connection_max_retries=None,
            broker_channel_error_retry=True,
            task_default_queue="jobs",
            task_ignore_result=True,
            task_publish_retry=False,
            worker_enable_remote_control=False,
            worker_prefetch_multiplier=0,  # a solo worker asks for a message only when it is free
        )
        self._sending: dict[str, object] = {"max_retries": 0}
        if settings.redis_url:
            options = {"global_keyprefix": f"{settings.redis_prefix}:", "socket_keepalive": True}
            self.celery.conf.broker_transport_options = options
            self._sending |= {"socket_timeout": 1, "socket_connect_timeout": 1}

    def declare(self) -> None:
        """Create the SQLite queue before several processes race to."""
        if self._file:
            self._on_file("PRAGMA journal_mode = WAL")
            with self.celery.connection_for_write() as connection:
                connection.default_channel.queue_declare("jobs")

    def send(self, task: str, job: str) -> bool:
        """Returns whether the broker took the message."""
        sent = self._attempt(lambda link: self.celery.send_task(task, [job], connection=link, ignore_result=True))
        return sent is not None

    def backlog(self) -> int | None:
        """How many messages no worker has taken yet, or None if the broker does not answer."""
        if self._file:  # the transport's own count includes those that were delivered
            return self._attempt(lambda _: self._on_file("SELECT count(*) FROM kombu_message WHERE visible")[0][0])
        return self._attempt(lambda link: link.default_channel.queue_declare("jobs").message_count)

    def _attempt[T](self, call: Callable[[Connection], T]) -> T | None:
        with self._lock:
            if time.monotonic() < self._resting_until:
                return None
            try:
                with self.celery.connection_for_write(transport_options=self._sending) as connection:
                    return call(connection)
            except Exception as error:
                log.warning("The broker failed (%s); jobs wait in the database", type(error).__name__)
                self._resting_until = time.monotonic() + self._rest
                return None

    def prune(self) -> None:
        """Delete delivered messages, which the SQLite transport never does."""
        if self._file:
            self._on_file("DELETE FROM kombu_message WHERE NOT visible")

    def _on_file(self, statement: str) -> list[Any]:
        with closing(sqlite3.connect(str(self._file))) as connection, connection:
            return connection.execute(statement).fetchall()
