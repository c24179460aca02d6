"""Start the service's parts, alone or together."""

import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import SecretStr

from app import logs
from app.errors import BadInput
from app.settings import Settings
from app.storage.backend import Backend

log = logging.getLogger(__name__)


def open_backend(data_dir: Path | None) -> Backend:
    logs.configure()
    # Through the environment, so that a worker's own processes find the same folder.
    os.environ["FLYERKIT_DATA_DIR"] = str((data_dir or Settings().data_dir).resolve())
    return Backend(Settings())


def prepare(data_dir: Path | None) -> Backend:
    """A migrated backend with an admin key."""
    backend = open_backend(data_dir)
    if not backend.settings.admin_key:
        path = _key_file(backend)
        if not path.exists():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(32) + "\n")
        print(f"The admin key is in {path}", flush=True)
    backend.db.migrate()
    backend.broker.declare()
    return backend


def _key_file(backend: Backend) -> Path:
    return backend.settings.data_dir / "admin.key"


def run_api(backend: Backend, host: str, port: int, on_start: Callable[[str], None] | None = None) -> None:
    import uvicorn

    from app.api.app import create_app
    from app.console.app import add_console

    if not backend.settings.admin_key and _key_file(backend).exists():
        backend.settings.admin_key = SecretStr(_key_file(backend).read_text().strip())
    if not backend.settings.admin_key:
        raise BadInput("There is no admin key. Set FLYERKIT_ADMIN_KEY to a long random text.")
    app = create_app(backend)
    add_console(app)
    config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=5)
    family, address = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    with socket.create_server((host, port), family=family, backlog=config.backlog) as listener:
        print(f"flyerkit is at http://{address}:{port}", flush=True)
        if on_start:
            threading.Thread(target=on_start, args=(f"http://{address}:{port}",), daemon=True).start()
        # Uvicorn raises a stopping signal again when it has finished. As an exception, it lets callers clean up.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def serve(backend: Backend, host: str, port: int, on_start: Callable[[str], None] | None = None) -> None:
    with _worker_and_scheduler(backend):
        run_api(backend, host, port, on_start)


@contextmanager
def _worker_and_scheduler(backend: Backend) -> Iterator[None]:
    from workers.scheduler import run_scheduler

    stop = threading.Event()
    keeper = threading.Thread(target=_keep_worker, args=(backend.scratch.parent, stop))
    keeper.start()
    threading.Thread(target=run_scheduler, args=(backend, stop), daemon=True).start()
    try:
        yield
    finally:
        stop.set()
        keeper.join()


def _keep_worker(folder: Path, stop: threading.Event) -> None:
    """Run a worker, and another whenever it dies. A job that is cut short runs again after the next start."""
    command = [sys.executable, "-P", "-m", "workers.worker"]
    while not stop.is_set():
        with subprocess.Popen(
            command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0
        ) as worker:
            while worker.poll() is None and not stop.wait(0.2):
                pass
            worker.send_signal(signal.SIGQUIT)  # Celery's stop without waiting for jobs
            with suppress(subprocess.TimeoutExpired):
                worker.wait(4)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(worker.pid, signal.SIGKILL)
        if not stop.wait(1):
            log.warning("The worker stopped; starting another")
