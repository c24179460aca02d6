"""Run a Celery worker, and tell the database that it lives."""

import os
import signal
import socket
import sys
import threading

from app.services.housekeeping import sweep_scratch
from app.services.upkeep import report_alive
from workers.scheduler import repeat


def run_worker() -> None:
    from workers.tasks import backend, celery

    name = f"{socket.gethostname()}-{os.getpid()}"

    def check_in() -> None:
        report_alive(backend, name)
        sweep_scratch(backend)

    backend.broker.declare()
    threading.Thread(
        target=repeat, args=(check_in, backend.settings.lease_seconds / 4, threading.Event()), daemon=True
    ).start()
    celery.Worker(hostname=name, quiet=True, without_gossip=True, without_mingle=True, without_heartbeat=True).start()


def _quit_with_parent() -> None:
    """`serve` holds the other end of standard input, so it closes however that process ends."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    os.nice(10)  # requests come before jobs
    threading.Thread(target=_quit_with_parent, daemon=True).start()
    run_worker()
