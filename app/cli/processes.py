"""Start the service's parts, alone or together."""

import fcntl
import gc
import os
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import SecretStr
lazy import uvicorn

from app import logs
from app.cli.compiled import keep_compiled_engine_in
from app.errors import BadInput, Conflict
from app.services.admin.recovery import open_stores
from app.services.admin.upgrade import upgrade
from app.settings import Settings
from app.storage.backend import Backend
lazy from app.api.app import create_app
lazy from app.console.app import add_console
lazy from workers import scheduler
lazy from workers.pool import worker_processes


def open_backend(data_dir: Path | None) -> Backend:
    logs.configure(Settings().log_level)
    # Through the environment, so that a worker's own processes find the same folder.
    os.environ["FLYERKIT_DATA_DIR"] = str((data_dir or Settings().data_dir).resolve())
    keep_compiled_engine_in(Settings().data_dir)
    return Backend(Settings())


def prepare(data_dir: Path | None) -> Backend:
    """A migrated backend with an admin key."""
    backend = open_backend(data_dir)
    with _alone_in(backend.settings.data_dir):
        upgrade(backend.db)
        open_stores(backend)
        backend.broker.declare()
        if not backend.settings.admin_key:
            path = _key_file(backend)
            path.touch(mode=0o600)
            if not path.read_text():
                path.write_text(secrets.token_urlsafe(32) + "\n")
            print(f"The admin key is in {path}", flush=True)
    return backend


def migrate(backend: Backend, incomplete: bool) -> None:
    with _alone_in(backend.settings.data_dir):
        upgrade(backend.db)
        open_stores(backend, incomplete)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Commands that start together on a new folder set it up in turn."""
    with (folder / "setup.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _key_file(backend: Backend) -> Path:
    return backend.settings.data_dir / "admin.key"


def run_api(backend: Backend, host: str, port: int) -> None:
    if not _load_admin_key(backend):
        raise BadInput("There is no admin key. Set FLYERKIT_ADMIN_KEY to a long random text.")
    open_stores(backend)
    with _until_stopped(), _listen(host, port) as listener:
        _answer(backend, listener)


def run_worker(backend: Backend) -> None:
    open_stores(backend)
    with _alone_in(backend.settings.data_dir):
        backend.broker.declare()
    with _until_stopped(), worker_processes(backend.settings):
        threading.Event().wait()


def run_scheduler(backend: Backend) -> None:
    open_stores(backend)
    with _until_stopped():
        scheduler.run_scheduler(backend, threading.Event())


def serve(backend: Backend, host: str, port: int, on_start: Callable[[str], None] | None = None) -> None:
    _load_admin_key(backend)
    with _until_stopped(), _listen(host, port) as listener, worker_processes(backend.settings), _scheduling(backend):
        _answer(backend, listener, on_start)


def _load_admin_key(backend: Backend) -> bool:
    if not backend.settings.admin_key and _key_file(backend).exists():
        backend.settings.admin_key = SecretStr(_key_file(backend).read_text().strip())
    return bool(backend.settings.admin_key)


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C, so that both unwind and clean up. Uvicorn catches the signal, and raises it again."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


@contextmanager
def _scheduling(backend: Backend) -> Iterator[None]:
    stop = threading.Event()
    threading.Thread(target=scheduler.run_scheduler, args=(backend, stop), daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise Conflict(f"Cannot listen on {host}, port {port}: {reason}. Choose another --port or --host.") from None


def _answer(backend: Backend, listener: socket.socket, on_start: Callable[[str], None] | None = None) -> None:
    app = create_app(backend)
    add_console(app)
    host, port = listener.getsockname()[:2]
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    print(f"flyerkit is at {address}", flush=True)
    if on_start:
        threading.Thread(target=on_start, args=(address,), daemon=True).start()
    config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=5)
    gc.freeze()  # or each full collection walks every module, and holds up all requests meanwhile
    uvicorn.Server(config).run([listener])
