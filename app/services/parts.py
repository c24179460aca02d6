"""Spread a job over the workers there are. Its own worker takes parts too, so it never waits for a free one."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import delete, insert, select, update

from app.services.run import Run, heartbeat
from app.storage import jobs as queue
from app.storage.backend import Backend
from app.storage.tables import job_parts

Part = dict[str, Any]
Solver = Callable[[Part], Any]  # the same answer, as JSON, on whichever worker
MAX_HELPERS = 32
POLL_SECONDS = 0.05


def spread(run: Run, solve: Solver, parts: list[Part], share_of_job: float = 0) -> list[Any]:
    """The parts' results, in order. Together they make up `share_of_job` in its progress."""
    backend, token, start = run.backend, run.job.token, run.share
    if not parts:
        return []
    with run.write() as connection:
        connection.execute(insert(job_parts), [{"job_token": token, "arguments": part} for part in parts])
    for _ in parts[1:MAX_HELPERS]:
        backend.broker.send(queue.HELP_JOB, run.job.uid)
    ours = job_parts.c.job_token == token
    while True:
        worked = solve_next(backend, token, lambda: solve)
        with backend.db.read() as connection:
            left = len(connection.execute(select(job_parts.c.id).where(ours, job_parts.c.result.is_(None))).all())
        run.progress(start + share_of_job * (1 - left / len(parts)), run.stage)
        if not left:
            break
        if not worked:
            time.sleep(POLL_SECONDS)
    with run.write() as connection:
        results = connection.scalars(select(job_parts.c.result).where(ours).order_by(job_parts.c.id)).all()
        connection.execute(delete(job_parts).where(ours))
    return [result["value"] for result in results]


def solve_next(backend: Backend, token: str, solver: Callable[[], Solver]) -> bool:
    """Take one part that nobody holds, if there is one. A lost worker's part is free again when its lease ends."""
    now = time.time()
    free = (job_parts.c.job_token == token) & job_parts.c.result.is_(None) & (job_parts.c.lease_until < now)
    first = select(job_parts.c.id).where(free, queue.is_held(job_parts.c.job_token)).order_by(job_parts.c.id).limit(1)
    chosen = job_parts.c.id == first.with_for_update(skip_locked=True).correlate(None).scalar_subquery()
    with backend.db.write() as connection:
        claimed = update(job_parts).where(chosen).values(lease_until=now + backend.settings.lease_seconds)
        part = connection.execute(claimed.returning(job_parts.c.id, job_parts.c.arguments)).first()
    if part is None:
        return False
    store = partial(_store, backend, part.id)
    try:
        with heartbeat(lambda: store(lease_until=time.time() + backend.settings.lease_seconds)):
            store(result={"value": solver()(part.arguments)})
    except Exception:
        store(lease_until=0)  # the job's own worker meets the same error, and reports it
        raise
    return True


def _store(backend: Backend, part_id: int, **values: Any) -> None:
    with backend.db.write() as connection:
        connection.execute(update(job_parts).where(job_parts.c.id == part_id).values(values))
