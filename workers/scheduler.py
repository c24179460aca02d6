"""The scheduler. It is no Celery task, since as one it would wait behind long jobs."""

import threading
from collections.abc import Callable

from app.services.housekeeping import sweep
from app.services.upkeep import tick
from app.storage.backend import Backend
from workers.failures import logging_failure

TICK_SECONDS = 1


def run_scheduler(backend: Backend, stop: threading.Event) -> None:
    # Sweeping can take long, and lost jobs must not wait for it.
    threading.Thread(
        target=repeat, args=(lambda: sweep(backend), backend.settings.lease_seconds, stop), daemon=True
    ).start()
    repeat(lambda: tick(backend), TICK_SECONDS, stop)


def repeat(step: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    """Whatever fails is tried again next time."""
    while not stop.is_set():
        with logging_failure():
            step()
        stop.wait(seconds)
