"""Editions on large generated data: time, memory, and whether the flyers find the planted tastes."""

import tempfile
from pathlib import Path

from benchmarks import generated
from benchmarks.measuring import followed, peak_memory, services, stopwatch, timed_import
from benchmarks.public import SIZE


def _editions(stack, kind, users, items, lines, groups, methods, rules=None):
    """There are as many tastes as groups."""
    with tempfile.TemporaryDirectory() as folder:
        path = generated.write(Path(folder) / "lines.csv", kind, users, items, lines, groups)
        for release, running in services(stack):
            for figures in _build_each(running, kind, path, groups, methods, rules):
                yield {"release": release, "stack": stack, "customers": users} | figures


def _build_each(running, kind, path, groups, methods, rules):
    api = running.api
    dataset, importing = timed_import(api, kind, path)
    for method in methods:
        campaign = api.campaign(dataset, groups=groups, flyer_size=SIZE, method=method, rules=rules or {})
        with peak_memory(running.process.pid) as memory, stopwatch() as building:
            stages = followed(api, api.call("POST", f"{campaign}/editions"))
        with stopwatch() as listing:
            mailing_list = api.table(f"{campaign}/mailing-list.csv")
        yield {
            "method": method,
            "lines": api.get(f"/datasets/{dataset}")["interactions"],
            "import_seconds": importing,
            "seconds": building.seconds,
            "megabytes": memory.megabytes,
            "all_processes_megabytes": memory.total_megabytes,
            "mailing_list_seconds": listing.seconds,
            "on_taste": generated.recovered(mailing_list, api.table(f"{campaign}/flyers.csv"), groups),
            "stages": {stage: round(seconds, 1) for stage, seconds in stages.items()},
        }


def ten_million(data):
    for users in (10_000, 100_000):
        yield from _editions("embedded", "ratings", users, 20_000, 100 * users, 100, ["best-rating", "best-response"])


def retailer(data):
    for users in (100_000, 1_000_000, 3_000_000):
        rules = {"min_run": users // 400}
        yield from _editions("postgres", "purchases", users, 50_000, 30 * users, 200, ["best-response"], rules)


def paper(data):
    yield from _editions(
        "embedded", "ratings", 50_000, 4000, 2_500_000, 20, ["predict-and-cluster", "cluster-and-predict"]
    )
