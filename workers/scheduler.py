"""The scheduler. It is not a Celery task, since a task would wait behind long jobs."""

import os
import socket
import threading
from collections.abc import Callable

from cachetools import TTLCache, cached

from app.services.admin.health import report_alive, report_gone
from app.services.admin.recovery import open_stores
from app.services.admin.retention import prune
from app.services.jobs.notifications import send_due
from app.services.jobs.scheduler import tick
from app.storage.backend import Backend
from workers.failures import logging_failure

TICK_SECONDS = 1
NAME = f"scheduler-{socket.gethostname()}-{os.getpid()}"


def run_scheduler(backend: Backend, stop: threading.Event) -> None:
    lease = backend.settings.lease_seconds

    def tidy() -> None:
        open_stores(backend)
        prune(backend)

    @cached(TTLCache(1, lease / 4))
    def check_in() -> None:
        report_alive(backend, NAME, "scheduler")

    def step() -> None:
        tick(backend)
        check_in()  # after the tick, so that a scheduler that hangs or keeps failing counts as dead

    # Pruning and notifying can take long, and lost jobs must not wait for them.
    threading.Thread(target=repeat, args=(lambda: send_due(backend), TICK_SECONDS, stop), daemon=True).start()
    threading.Thread(target=repeat, args=(tidy, lease, stop), daemon=True).start()
    try:
        repeat(step, min(TICK_SECONDS, lease / 4), stop)
    finally:
        with logging_failure():
            report_gone(backend, NAME)


def repeat(step: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    """A step that fails is logged, and runs again next time."""
    while not stop.is_set():
        with logging_failure():
            step()
        stop.wait(seconds)
