"""Keep worker processes running.

Celery's own pool cannot fork once polars or BLAS has run, and when it spawns instead, it leaves named semaphores
behind unless it is stopped slowly.
"""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from app.settings import Settings

COMMAND = [sys.executable, "-P", "-m", "workers.worker"]
# Idle threads of these libraries would spin, and take the cores from other workers and the API.
NO_SPINNING = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}
# Left alone, glibc and polars' allocator keep what a job's earlier stages freed, which adds a third to its peak.
RETURN_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_TRIM_THRESHOLD_": str(2**26), "MALLOC_MMAP_THRESHOLD_": "25000000"}
RETURN_MEMORY |= {"_RJEM_MALLOC_CONF": "background_thread:true,muzzy_decay_ms:0"} if sys.platform == "linux" else {}
STOP_SECONDS = 8  # Docker allows 10
log = logging.getLogger(__name__)


@contextmanager
def worker_processes(settings: Settings) -> Iterator[None]:
    stop = threading.Event()
    keepers = [threading.Thread(target=_keep, args=(stop,)) for _ in range(settings.worker_processes)]
    try:
        for keeper in keepers:
            keeper.start()
        yield
    finally:
        stop.set()
        for keeper in filter(threading.Thread.is_alive, keepers):
            keeper.join()


def _keep(stop: threading.Event) -> None:
    """Run a worker, and another whenever it dies."""
    environment = NO_SPINNING | dict(os.environ) | RETURN_MEMORY
    while not stop.is_set():
        # In a group of its own, so that Ctrl-C reaches the parent alone.
        with subprocess.Popen(COMMAND, stdin=subprocess.PIPE, process_group=0, env=environment) as worker:
            os.setpriority(os.PRIO_PROCESS, worker.pid, os.nice(0) + 10)  # requests come before jobs
            while worker.poll() is None and not stop.wait(0.1):
                pass
            try:
                worker.communicate(timeout=STOP_SECONDS)  # closing its input asks it to leave
            except subprocess.TimeoutExpired:
                worker.kill()
        if not stop.wait(0.2):
            log.warning("A worker process ended with status %d; starting another", worker.returncode)
