"""Hits, errors and time on public data, through HTTP, beside the peers."""

import json
import os
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import polars as pl

from benchmarks.measuring import peak_memory, service, stopwatch
from benchmarks.public import SIZE, random_fifth, thirty_days

SEED = 7
RATING_METHODS = {"best-rating": "als", "predict-and-cluster": "knn", "cluster-and-predict": None}


def _peer(trial, name, counts):
    """Figures by number of groups. There are none unless a Python with the peers was named."""
    python = os.environ.get("FLYERKIT_PEERS_PYTHON")
    if not (python and name):
        return defaultdict(dict)
    with tempfile.TemporaryDirectory() as folder:
        for table in ("known", "later", "wanted"):
            getattr(trial, table).write_csv(f"{folder}/{table}.csv")
        command = [python, "-P", Path(__file__).with_name("peers.py"), folder, name, *map(str, counts)]
        printed = subprocess.run(command, check=True, capture_output=True).stdout
    return {int(groups): figures for groups, figures in json.loads(printed.splitlines()[-1]).items()}


def _edition(running, trial, dataset, **settings):
    api = running.api
    campaign = api.campaign(dataset, flyer_size=SIZE, **settings)
    with peak_memory(running.process.pid) as memory, stopwatch() as time:
        summary = api.build(campaign)
    figures = {"hits": trial.hits(api, campaign), "expected_hits": summary["expected_hits"]}
    return campaign, figures | {"seconds": time.seconds, "megabytes": memory.megabytes}


def _errors(api, campaign, later):
    answers = [
        answer
        for some in later.select("user", "item").iter_slices(100_000)
        for answer in api.call("POST", f"{campaign}/predictions", {"pairs": some.to_dicts()})["predictions"]
    ]
    said = pl.DataFrame(answers).select(user_rmse="rating", group_rmse="group_rating")
    return {column.name: ((column - later["rating"]) ** 2).mean() ** 0.5 for column in said}


def hits(data):
    trials = {name: random_fifth(data, name, SEED) for name in ("ml-1m", "ml-100k", "movietweetings")}
    trials |= {f"online-retail, {days} days back": thirty_days(data, days) for days in (0, 75, 150)}
    with service() as running:
        for name, trial in trials.items():
            implicit, lenskit = _peer(trial, "implicit", [20, 50]), _peer(trial, name == "ml-1m" and "als", [20, 50])
            dataset = running.api.dataset(trial.kind, trial.known)
            for groups in (20, 50):
                _, figures = _edition(running, trial, dataset, groups=groups)
                yield {"data": name, "groups": groups} | figures | implicit[groups] | lenskit[groups]


def rules(data):
    trial = random_fifth(data, "ml-1m", SEED)
    with service() as running:
        dataset = running.api.dataset("ratings", trial.known, items=(data / "ml-1m/movies.dat").read_bytes())
        for groups in (20, 50):
            run, genres = {"min_run": trial.known["user"].n_unique() // groups // 2}, {"limits": [{"most": 3}]}
            for name, chosen in {"none": {}, "minimum run": run, "3 a genre": genres, "both": run | genres}.items():
                _, figures = _edition(
                    running, trial, dataset, groups=groups, rules=chosen | {"cap_similar_titles": False}
                )
                yield {"rules": name, "groups": groups} | figures


def ratings(data):
    trial, counts = random_fifth(data, "ml-1m", SEED), [20, 50, 200, 500]
    for method, peer in RATING_METHODS.items():
        lenskit = _peer(trial, peer, counts)
        with service() as running:
            dataset = running.api.dataset("ratings", trial.known)
            for groups in counts:
                campaign, figures = _edition(running, trial, dataset, groups=groups, method=method)
                errors = _errors(running.api, campaign, trial.later)
                yield {"method": method, "groups": groups} | errors | figures | lenskit[groups]
