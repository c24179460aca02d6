"""An evaluation on one single-threaded worker, then on two. They share only PostgreSQL, Redis and a file store."""

import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from benchmarks.measuring import followed, stopwatch
from benchmarks.public import read_ratings
from tests.harness import Service, eventually, stack_settings

ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


def measure(data):
    with ExitStack() as running, patch.dict(os.environ, ONE_THREAD):

        def new_folder():
            return Path(running.enter_context(tempfile.TemporaryDirectory()))

        def start(command):
            return running.enter_context(Service(new_folder(), command, worker_processes=1, **shared))

        shared = running.enter_context(stack_settings("postgres")) | {"file_store_url": str(new_folder())}
        Service(new_folder(), **shared).backend().db.migrate()
        api, results, seconds = start("api").api, [], []
        start("scheduler")
        for count in (1, 2):
            start("worker")
            eventually(lambda count=count: f"flyerkit_workers {count}" in api.send("GET", "/metrics").text)
            if count == 1:
                dataset = api.dataset("ratings", read_ratings(data, "ml-1m"))
            path = f"/datasets/{dataset}/evaluations"
            followed(api, api.call("POST", path, {"methods": ["best-rating"], "groups": [2]}))  # loads the engine
            with stopwatch() as time:
                followed(api, job := api.call("POST", path, {}))
            results.append(api.result(job))
            seconds.append(time.seconds)
        assert results[0] == results[1]
        yield {"one_worker_seconds": seconds[0], "two_workers_seconds": seconds[1], "ratio": seconds[0] / seconds[1]}
