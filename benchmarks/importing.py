"""Imports of ratings through HTTP, and their memory."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks import generated
from benchmarks.measuring import peak_memory, services, timed_import
from benchmarks.public import RATINGS
from tests.harness import STACKS

ROUNDS = 3


def measure(data):
    with tempfile.TemporaryDirectory() as folder:
        tenfold = generated.write(Path(folder) / "large.csv", "ratings", 100_000, 20_000, 10**7, 100)
        for stack in STACKS:
            for release, running in services(stack):
                small = median(timed_import(running.api, "ratings", data / RATINGS["ml-1m"])[1] for _ in range(ROUNDS))
                with peak_memory(running.process.pid) as memory:
                    _, large = timed_import(running.api, "ratings", tenfold)
                yield {
                    "stack": stack,
                    "release": release,
                    "ml1m_seconds": small,
                    "10m_seconds": large,
                    "10m_megabytes": memory.megabytes,
                }
