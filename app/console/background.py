"""Work that grows with the data runs beside the request, so that a page never waits long for it."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

PATIENCE_SECONDS = 0.5
KEPT_SECONDS = 2  # for a result that comes between two of a page's requests
_threads = ThreadPoolExecutor(4, "console")
_running: dict[Hashable, Future[Any]] = {}
_lock = threading.Lock()


def if_ready[T](work: Callable[..., T], *arguments: Hashable) -> T | None:
    """The result, or None while the work goes on. The page then asks again, and joins the same work."""
    key = (work, arguments)
    with _lock:
        if (future := _running.get(key)) is None:
            future = _running[key] = _threads.submit(work, *arguments)
    if wait([future], PATIENCE_SECONDS).done:
        _forget(key, future)
        return future.result()
    future.add_done_callback(lambda _: threading.Timer(KEPT_SECONDS, _forget, (key, future)).start())
    return None


def _forget(key: Hashable, future: Future[Any]) -> None:
    with _lock:
        if _running.get(key) is future:
            del _running[key]
