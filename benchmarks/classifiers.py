"""HCC-Learn on public data, through the API. Test rows are split off here, and the service never holds them."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.measuring import peak_memory, service, stopwatch

SEEDS = range(5)
TRAINING_SHARE = 0.7
AFTER_THE_VISIT = ["food_rating", "service_rating"]
PREDICTIONS = 200


@dataclass(frozen=True)
class Task:
    name: str
    rows: pl.DataFrame
    table: str = "interactions"
    target: str = "rating"

    def load(self, api, rows: pl.DataFrame) -> str:
        return api.dataset("ratings", **{self.table: rows})

    def train(self, api, dataset: str, **settings) -> None:
        """The classifier takes the dataset's name."""
        features = [name for name in self.rows.columns if name not in ("user", "item", self.target)]
        wanted = {"dataset": dataset, "table": self.table, "target": self.target, "features": features}
        api.call("PUT", f"/classifiers/{dataset}", wanted | settings)
        api.result(api.call("POST", f"/classifiers/{dataset}/trainings"))

    def splits(self, api) -> Iterator[tuple[int, str, pl.DataFrame]]:
        """For each seed, a dataset of the training rows, and the test rows."""
        cut = round(TRAINING_SHARE * self.rows.height)
        for seed in SEEDS:
            shuffled = self.rows[np.random.default_rng(seed).permutation(self.rows.height)]
            yield seed, self.load(api, shuffled[:cut]), shuffled[cut:]


def measure(data: Path) -> Iterator[dict]:
    yield from accuracy(data)
    yield from speed(data)


def accuracy(data: Path) -> Iterator[dict]:
    visits, films = _visits(data), _ml_100k(data)
    beforehand = Task("visits.csv without food and service ratings", visits.rows.drop(AFTER_THE_VISIT))
    vehicles = Task("vehicles.csv", pl.read_csv(data / "fuel/vehicles.csv", infer_schema=False), "items", "smog_rating")
    with service() as running:
        for task, least in ((visits, 0.74), (beforehand, 0.60), (vehicles, 0.87)):
            yield _summary(task.name, _true_class(running.api, task), least)
        rounded = _summary("ml-100k, rounding best-rating's prediction", _rounded_rating(running.api, films))
        yield _summary(films.name, _true_class(running.api, films), rounded["accuracy"])
        yield rounded
        yield _summary("cluster labels on visits.csv, best pair", _cluster_labels(running.api, visits), 0.98)


def speed(data: Path) -> Iterator[dict]:
    visits = _visits(data)
    with service() as running:
        api = running.api
        dataset = visits.load(api, visits.rows)
        for search, most in (("default", 20), ("full", 120)):
            with stopwatch() as watch:
                visits.train(api, dataset, search=search)
            yield {"name": f"{search} search on visits.csv", "seconds": watch.seconds, "at_most_seconds": most}
        yield _one_prediction(api, dataset, visits)
        yield _ml_1m(running, data)


def _visits(data: Path) -> Task:
    rows = pl.read_csv(data / "restaurants/visits.csv", infer_schema=False)
    return Task("visits.csv with food and service ratings", rows.rename({"userID": "user", "placeID": "item"}))


def _ml_100k(data: Path) -> Task:
    rows = pl.read_csv(data / "ml-100k/u.data", separator="\t", has_header=False, infer_schema=False)
    return Task("ml-100k", rows.select(user=pl.nth(0), item=pl.nth(1), rating=pl.nth(2)))


def _summary(name: str, scores: Iterator[float], least: float | None = None) -> dict:
    each = [float(score) for score in scores]
    return {"name": name, "accuracy": statistics.mean(each), "deviation": statistics.stdev(each), "at_least": least}


def _predict(api, classifier: str, rows: list[dict]) -> list[dict]:
    return api.call("POST", f"/classifiers/{classifier}/predictions", {"rows": rows})["predictions"]


def _true_class(api, task: Task) -> Iterator[float]:
    for seed, dataset, test in task.splits(api):
        task.train(api, dataset, seed=seed)
        answers = _predict(api, dataset, test.drop(task.target).to_dicts())
        yield np.mean(test[task.target].to_numpy() == [answer["class"] for answer in answers])


def _rounded_rating(api, task: Task) -> Iterator[float]:
    for _, dataset, test in task.splits(api):
        campaign = api.built(dataset, method="best-rating")
        answers = api.call("POST", f"{campaign}/predictions", {"pairs": test.select("user", "item").to_dicts()})
        yield np.mean(
            test["rating"].cast(int).to_numpy() == np.rint([each["rating"] for each in answers["predictions"]])
        )


def _cluster_labels(api, task: Task) -> Iterator[float]:
    """Only the service knows a row's true cluster, so this is its own score on the 30% that it sets aside."""
    dataset = task.load(api, task.rows)
    for seed in SEEDS:
        task.train(api, dataset, target=None, clusters=task.rows[task.target].n_unique(), seed=seed)
        yield api.get(f"/classifiers/{dataset}/report")["report"]["test"]["accuracy"]


def _one_prediction(api, classifier: str, task: Task) -> dict:
    """The whole request, for a different row each time. The first one loads the model, and does not count."""
    times = []
    for row in task.rows.drop(task.target).head(PREDICTIONS + 1).to_dicts():
        with stopwatch() as watch:
            _predict(api, classifier, [row])
        times.append(1000 * watch.seconds)
    return {"name": "one uncached prediction", "milliseconds": statistics.median(times[1:]), "at_most_milliseconds": 10}


def _ml_1m(running, data: Path) -> dict:
    api = running.api
    dataset = api.dataset("ratings", (data / "ml-1m/ratings.dat.gz").read_bytes())
    with peak_memory(running.process.pid) as memory, stopwatch() as watch:
        Task("ml-1m", pl.DataFrame()).train(api, dataset)
    return {
        "name": "default search on ml-1m",
        "seconds": watch.seconds,
        "at_most_seconds": 120,
        "megabytes": memory.megabytes,
        "total_megabytes": memory.total_megabytes,
        "at_most_megabytes": 2048,
    }
