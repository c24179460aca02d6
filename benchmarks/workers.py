"""A job on one single-threaded worker, then on two. They share only PostgreSQL, Redis and a file store."""

import os
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks import generated
from benchmarks.measuring import followed, stopwatch, timed_import
from benchmarks.public import SIZE, read_ratings
from tests.harness import Service, eventually, stack_settings
from tests.samples import ratings

ONE_THREAD = dict.fromkeys(("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")

METHODS = ["cluster-and-predict", "predict-and-cluster", "best-rating"]


def _on_one_and_two(prepare):
    """`prepare(api)` returns the job, as a function that gives its seconds and its result."""
    with ExitStack() as running, patch.dict(os.environ, ONE_THREAD):

        def new_folder():
            return Path(running.enter_context(tempfile.TemporaryDirectory()))

        def start(command):
            return running.enter_context(Service(new_folder(), command, worker_processes=1, **shared))

        shared = running.enter_context(stack_settings("postgres")) | {"file_store_url": str(new_folder())}
        Service(new_folder(), **shared).backend().db.migrate()
        api, run, outcomes = start("api").api, None, []
        start("scheduler")
        for count in (1, 2):
            start("worker")
            eventually(lambda count=count: f"flyerkit_workers {count}" in api.send("GET", "/metrics").text)
            api.built(api.dataset("ratings", ratings()))  # loads the engine
            run = run or prepare(api)
            outcomes.append(run())
        (one, first), (two, second) = outcomes
        assert first == second
        yield {"one_worker_seconds": one, "two_workers_seconds": two, "ratio": one / two}


def evaluation(data):
    def run(api, dataset):
        with stopwatch() as time:
            followed(api, job := api.call("POST", f"/datasets/{dataset}/evaluations", {"methods": METHODS}))
        return time.seconds, api.result(job)

    return _on_one_and_two(lambda api: partial(run, api, api.dataset("ratings", read_ratings(data, "ml-1m"))))


def edition(data):
    def run(api, dataset):
        campaign = api.campaign(dataset, groups=200, flyer_size=SIZE, rules={"min_run": 2500})
        with stopwatch() as time:
            followed(api, api.call("POST", f"{campaign}/editions"))
        return time.seconds, [api.send("GET", f"{campaign}/{name}.csv").content for name in ("flyers", "mailing-list")]

    with tempfile.TemporaryDirectory() as folder:
        path = generated.write(Path(folder) / "lines.csv", "purchases", 10**6, 50_000, 30 * 10**6, 200)
        yield from _on_one_and_two(lambda api: partial(run, api, timed_import(api, "purchases", path)[0]))
