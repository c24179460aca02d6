"""Work that grows with the data runs beside the request, so that a page never waits long for it."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")
PATIENCE_SECONDS = 0.5
_threads = ThreadPoolExecutor(4, "console")
_running: dict[Hashable, Future[Any]] = {}
_lock = threading.Lock()


def if_ready(work: Callable[..., T], *arguments: Hashable) -> T | None:
    """The result, or None while the work goes on. The page then asks again, so `work` should cache its result."""
    key = (work, arguments)
    with _lock:
        if (future := _running.get(key)) is None:
            future = _running[key] = _threads.submit(work, *arguments)
            future.add_done_callback(lambda _: _running.pop(key))
    return future.result() if wait([future], PATIENCE_SECONDS).done else None
