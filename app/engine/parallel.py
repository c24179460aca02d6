"""Run blocks of work on a thread pool. Numpy and `nogil` kernels release the GIL, so the threads run in parallel."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache

import scipy.linalg  # noqa: F401  kernels call scipy's own BLAS, which can be limited only once it is loaded
from threadpoolctl import ThreadpoolController

from app.engine.types import Progress, silent

_libraries = cache(ThreadpoolController)


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or cores or 1))


def serial_blas() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. More would compete with ours, and their number can change a sum's last digit."""
    return _libraries().limit(limits=1, user_api="blas")


def map_blocks[T](
    work: Callable[[slice], T], total: int, size: int, progress: Progress = silent, stage: str = ""
) -> list[T]:
    """Call `work` on each `size` slice of range(total), returning in order. Slices do not depend on the threads."""
    blocks = [slice(start, min(start + size, total)) for start in range(0, total, size)]
    threads = min(thread_count(), len(blocks))
    pool = ThreadPoolExecutor(max(1, threads))
    answers = []
    with serial_blas():
        try:
            for answer in pool.map(work, blocks) if threads > 1 else map(work, blocks):
                answers.append(answer)
                progress(len(answers) / len(blocks), stage)
        finally:
            pool.shutdown(cancel_futures=True)
    return answers
