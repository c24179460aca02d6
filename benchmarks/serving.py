"""A customer's flyer under load from wrk, beside a bare route; and predictions in bulk."""

import json
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from statistics import median

from benchmarks.measuring import service, stopwatch
from benchmarks.public import SIZE, read_ratings
from tests.harness import STACKS, eventually, free_port

SECONDS, ROUNDS = 5, 3
JSON = {"Content-Type": "application/json"}
SCRIPT = """
request = function() return wrk.format(nil, "/v1%s/users/" .. math.random(%d) .. "/flyer") end
done = function(all, latency)
  local failed = all.errors.status + all.errors.timeout + all.errors.read + all.errors.connect
  print(all.requests / all.duration * 1e6, latency:percentile(99) / 1000, failed)
end
"""


def _load(url, key, campaign, users):
    """Requests a second, and the 99th percentile in milliseconds."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        print(SCRIPT % (campaign, users), file=script, flush=True)
        command = ["wrk", "-t1", "-c32", f"-d{SECONDS}", "-H", f"Authorization: Bearer {key}", "-s", script.name, url]
        rate, slow, failed = map(float, subprocess.check_output(command).splitlines()[-1].split())
    assert not failed
    return rate, slow


@contextmanager
def _bare(size):
    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    port = free_port()
    with subprocess.Popen([sys.executable, "-m", "benchmarks.bare", str(port), str(size)]) as process:
        try:
            eventually(answers)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def measure(data):
    ratings = read_ratings(data, "ml-1m")
    users, pairs = ratings["user"].n_unique(), ratings.select("user", "item").sample(100_000, seed=0).to_dicts()
    for stack in STACKS:
        with service(stack) as running:
            api = running.api
            dataset = api.dataset("ratings", ratings, items=(data / "ml-1m/movies.dat").read_bytes())
            campaign = api.built(dataset, groups=50, flyer_size=SIZE)
            asked = api.call("POST", "/keys", {})["key"], campaign, users
            with _bare(len(api.send("GET", f"{campaign}/users/1/flyer").content)) as bare:
                rounds = [(*_load(api.url, *asked), *_load(bare, *asked)) for _ in range(ROUNDS)]
            rate, slow, bare_rate, _ = map(median, zip(*rounds, strict=True))
            job = api.call("POST", f"{api.campaign(dataset, groups=50, method='predict-and-cluster')}/editions")
            _, slow_while_building = _load(api.url, *asked)
            api.result(job)
            body, times = json.dumps({"pairs": pairs}), []
            for _ in range(ROUNDS):
                with stopwatch() as time:
                    api.send("POST", f"{campaign}/predictions", content=body, headers=JSON).raise_for_status()
                times.append(time.seconds)
            yield {
                "stack": stack,
                "flyers_a_second": rate,
                "bare_a_second": bare_rate,
                "share": rate / bare_rate,
                "p99_ms": slow,
                "p99_ms_while_building": slow_while_building,
                "first_100k_predictions_seconds": times[0],
                "100k_predictions_seconds": median(times),
            }
