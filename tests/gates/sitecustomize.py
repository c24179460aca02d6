"""Holds a worker still at a failpoint, so that a test can harm it exactly there.

Python loads this at start when its folder is on PYTHONPATH. While the file gates/NAME exists beside the data folder,
a worker that reaches the failpoint NAME creates gates/NAME.PID and waits. Its heartbeat goes on.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import get_args


def gate(name):
    shut = Path(os.environ["FLYERKIT_DATA_DIR"]).with_name("gates") / name
    if shut.exists():
        shut.with_suffix(f".{os.getpid()}").touch()
    while shut.exists():
        time.sleep(0.01)


if sys.orig_argv[-1] == "workers.worker":
    from app import failpoints

    failpoints.actions |= {name: partial(gate, name) for name in get_args(failpoints.Failpoint)}
