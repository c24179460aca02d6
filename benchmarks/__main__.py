"""Measure flyerkit: python -m benchmarks DATA [SUITE ...]. It prints a line of JSON for each result.

docs/performance.md says what DATA holds, and what else the suites need.
"""

import argparse
import json
from pathlib import Path
from pkgutil import resolve_name

SUITES = {
    "hits": "quality:hits",
    "rules": "quality:rules",
    "ratings": "quality:ratings",
    "seasons": "mailings:seasons",
    "every-rule": "mailings:every_rule",
    "intervals": "mailings:intervals",
    "classifiers": "classifiers:measure",
    "importing": "importing:measure",
    "lines": "history:ten_million_lines",
    "nightly": "history:nightly",
    "posts": "history:posts",
    "serving": "serving:measure",
    "commands": "interfaces:commands",
    "features": "interfaces:features",
    "console": "interfaces:console",
    "ten-million": "scale:ten_million",
    "retailer": "scale:retailer",
    "paper": "scale:paper",
    "workers": "workers:evaluation",
    "ranges": "workers:edition",
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the public data sets")
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"by default all: {', '.join(SUITES)}")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    for suite in options.suites or SUITES:
        for figures in resolve_name(f"benchmarks.{SUITES[suite]}")(options.data.resolve()):
            short = {
                name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in figures.items()
            }
            print(json.dumps({"suite": suite} | short), flush=True)


main()
