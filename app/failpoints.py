"""Named moments at which a test can hold a process still, or change something. Outside tests they do nothing."""

from collections.abc import Callable
from typing import Literal

Failpoint = Literal[
    "job-claimed",  # the job is held, and has done nothing yet
    "job-progress",  # it has begun, and is in no transaction
    "job-commit",  # everything is written, and only COMMIT is left
    "change-written",  # some of an import's or an undo's rows are committed, and do not count yet
    "part-claimed",
    "upgrade-step",  # a range of old interactions is merged in, and not committed
    "schedule-due",  # a scheduler has seen it due, and has not fired it yet
    "backup-started",  # the database's moment is fixed, and no file is copied yet
]
actions: dict[Failpoint, Callable[[], object]] = {}


def reach(name: Failpoint) -> None:
    if name in actions:
        actions[name]()
