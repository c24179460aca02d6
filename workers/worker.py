"""One worker process, as `pool` starts it: a Celery worker that runs one task at a time."""

import logging
import os
import signal
import socket
import sys
import threading

from app import logs, memory
from app.services.admin.health import report_alive, report_gone
from app.services.jobs import runner
from app.services.jobs.runner import prune_scratch
from workers.failures import logging_failure
from workers.scheduler import repeat
from workers.tasks import backend, celery

NAME = f"{socket.gethostname()}-{os.getpid()}"
log = logging.getLogger("workers.worker")


def main() -> None:
    memory.collect_less()
    logs.configure(backend.settings.log_level)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it to every process, but the parent stops this one
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    runner.start_warming_up()
    beat = (_check_in, backend.settings.lease_seconds / 4, threading.Event())
    threading.Thread(target=repeat, args=beat, daemon=True).start()
    celery.WorkController(
        hostname=NAME, pool_cls="solo", without_gossip=True, without_mingle=True, without_heartbeat=True
    ).start()


def _check_in() -> None:
    if runner.is_stuck():
        log.warning("A job did not stop when it was told to, so its process is ended")
        _leave()
    report_alive(backend, NAME, "worker")
    prune_scratch(backend)


def _leave_with_parent() -> None:
    """Standard input closes when the parent ends, however it ends."""
    os.read(sys.stdin.fileno(), 1)
    _leave()


def _leave() -> None:
    """Exit at once. The main thread may be busy in compiled code, and none of its work is visible yet."""
    with logging_failure():
        runner.give_back(backend)
        report_gone(backend, NAME)
    os._exit(0)


if __name__ == "__main__":
    with logging_failure():
        main()
    _leave()
