"""The scheduler. It is no Celery task, since as one it would wait behind long jobs."""

import logging
import threading
from collections.abc import Callable

from app.services.housekeeping import sweep
from app.services.upkeep import tick
from app.storage.backend import Backend

TICK_SECONDS = 1
log = logging.getLogger(__name__)


def run_scheduler(backend: Backend, stop: threading.Event) -> None:
    # Sweeping can take long, and lost jobs must not wait for it.
    threading.Thread(
        target=repeat, args=(lambda: sweep(backend), backend.settings.lease_seconds, stop), daemon=True
    ).start()
    repeat(lambda: tick(backend), TICK_SECONDS, stop)


def repeat(step: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    """Whatever fails is tried again next time."""
    while not stop.is_set():
        try:
            step()
        except Exception:
            log.exception("A periodic step failed")
        stop.wait(seconds)
