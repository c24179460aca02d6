"""Clocks, memory gauges and a running service, for every benchmark."""

import os
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil

from tests.harness import COMMAND, Service, stack_settings
from tests.samples import ratings


@contextmanager
def stopwatch():
    """`.seconds` is set when the block ends."""
    reading, start = SimpleNamespace(), time.perf_counter()
    yield reading
    reading.seconds = time.perf_counter() - start


@contextmanager
def peak_memory(pid):
    """`.megabytes` is the peak of the largest process in this one's tree, and `.total_megabytes` of all together."""
    reading, done = SimpleNamespace(megabytes=0, total_megabytes=0), threading.Event()
    root = psutil.Process(pid)

    def watch():
        while True:
            with suppress(psutil.Error):
                sizes = [each.memory_info().rss >> 20 for each in (root, *root.children(recursive=True))]
                reading.megabytes = max(reading.megabytes, *sizes)
                reading.total_megabytes = max(reading.total_megabytes, sum(sizes))
            if done.wait(0.1):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield reading
    finally:
        done.set()
        watcher.join()


@contextmanager
def service(stack="embedded", **settings):
    """`flyerkit serve` on empty stores, once it has built a first small edition."""
    with (
        tempfile.TemporaryDirectory() as folder,
        stack_settings(stack) as stores,
        Service(Path(folder), **stores, **settings) as running,
    ):
        running.api.built(running.api.dataset("ratings", ratings()))
        yield running


def services(stack):
    """This release's service, and then that of the command in FLYERKIT_BASELINE, if it is set. Each has its name."""
    for release, program in (("this", COMMAND), ("baseline", os.environ.get("FLYERKIT_BASELINE"))):
        if program:
            with service(stack, program=program) as running:
                yield release, running


def timed_import(api, kind, path):
    """A new dataset with the file in it, and the seconds from the upload's start to the job's success."""
    dataset = api.dataset(kind)
    with path.open("rb") as file, stopwatch() as taken:
        followed(api, api.upload(dataset, file))
    return dataset, taken.seconds


def followed(api, job):
    """Wait for a job to succeed, however long that takes. Returns the seconds that each stage was seen to take."""
    stages, last = Counter(), time.perf_counter()
    while not job["finished_at"]:
        time.sleep(min(0.25, 0.02 + stages.total() / 100))
        stage, job = job["stage"] or "queued", api.get(f"/jobs/{job['id']}")
        stages[stage], last = stages[stage] + time.perf_counter() - last, time.perf_counter()
    assert job["state"] == "succeeded", job["error"]
    return stages
