"""Holds a worker still at a named point, so that a test can harm it exactly there.

Python loads this at start when its folder is on PYTHONPATH. While the file gates/NAME exists beside the data folder,
a worker that gets to NAME writes its pid to gates/NAME.reached and waits. Its heartbeat goes on.
"""

import os
import sys
import time
from pathlib import Path


def gate(name):
    shut = Path(os.environ["FLYERKIT_DATA_DIR"]).with_name("gates") / name
    if shut.exists():
        shut.with_suffix(".writing").write_text(str(os.getpid()))
        shut.with_suffix(".writing").replace(shut.with_suffix(".reached"))
    while shut.exists():
        time.sleep(0.01)


def followed_by_gate(function, name):
    def gated(*arguments):
        answer = function(*arguments)
        gate(name)
        return answer

    return gated


if sys.orig_argv[-1] == "workers.worker":
    from app.services.jobs import context as run
    from app.services.jobs import parts, runner

    def solve_next(job, solver, solve_next=parts.solve_next):
        return solve_next(job, followed_by_gate(solver, "part"))  # it holds a part

    parts.solve_next = runner.solve_next = solve_next
    runner._wait_for_engine = followed_by_gate(runner._wait_for_engine, "start")  # it holds the job, and no more
    run.Run.progress = followed_by_gate(run.Run.progress, "progress")  # it has begun, and is in no transaction
    run.Run.succeed = followed_by_gate(run.Run.succeed, "commit")  # all is written, and only COMMIT is left
