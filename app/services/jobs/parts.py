"""Spread a job over the workers there are. Its own worker takes parts too, so it never waits for a free one."""

import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Text, cast, delete, insert, literal, select, update

from app.services.jobs import queue
from app.services.jobs.context import Run, heartbeat
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import job_parts, jobs

Part = dict[str, Any]
Solver = Callable[[Part], Any]  # the same answer, as JSON, on whichever worker
FOLDER = "parts"  # in the file store, by the job's token: what is too large for a row
MAX_HELPERS = 32
POLL_SECONDS = 0.05


def _of(job: Record) -> ColumnElement[bool]:
    return job_parts.c.owner == _owner(job)


def _owner(job: Record) -> str:
    """Parts belong to a job and the revision that it reads, so the next attempt finds the last one's results."""
    return f"{job.uid}:{job.revision}"


def sweep_parts(connection: Connection) -> None:
    owners = select(jobs.c.uid + ":" + cast(jobs.c.revision, Text)).where(
        jobs.c.state.in_(queue.UNFINISHED), jobs.c.revision.is_not(None)
    )
    connection.execute(delete(job_parts).where(job_parts.c.owner.not_in(owners)))


def spread(run: Run, solve: Solver, parts: list[Part], share_of_job: float = 0) -> list[Any]:
    """The parts' results, in order. Together they make up `share_of_job` in its progress."""
    if not parts:
        return []
    backend, start, numbers = run.backend, run.share, _offer(run, parts)
    ours = job_parts.c.id.in_(numbers)
    for _ in parts[1:MAX_HELPERS]:
        backend.broker.send(queue.HELP_JOB, run.job.uid)
    while True:
        worked = solve_next(run, lambda: solve)
        with backend.db.read() as connection:
            left = len(connection.execute(select(job_parts.c.id).where(ours, job_parts.c.result.is_(None))).all())
        run.progress(start + share_of_job * (1 - left / len(parts)), run.stage)
        if not left:
            break
        if not worked:
            time.sleep(POLL_SECONDS)
    with run.write() as connection:
        results = {row.id: row.result for row in connection.execute(select(job_parts).where(ours))}
    return [results[number]["value"] for number in numbers]


def _offer(run: Run, parts: list[Part]) -> list[int]:
    """Each part's row. What an earlier attempt solved is kept, and what it left open is withdrawn."""
    key = partial(json.dumps, sort_keys=True)
    with run.write() as connection:
        connection.execute(delete(job_parts).where(_of(run.job), job_parts.c.result.is_(None)))
        known = select(job_parts.c.id, job_parts.c.arguments).where(_of(run.job))
        solved = {key(row.arguments) for row in connection.execute(known)}
        if new := [{"owner": _owner(run.job), "arguments": part} for part in parts if key(part) not in solved]:
            connection.execute(insert(job_parts), new)
        numbers = {key(row.arguments): row.id for row in connection.execute(known)}
    return [numbers[key(part)] for part in parts]


def solve_next(run: Run, solver: Callable[[], Solver]) -> bool:
    """Take one part that nobody holds, if there is one. A lost worker's part is free again when its lease ends."""
    backend, now = run.backend, time.time()
    free = _of(run.job) & job_parts.c.result.is_(None) & (job_parts.c.lease_until < now)
    first = select(job_parts.c.id).where(free, queue.is_held(literal(run.job.token))).order_by(job_parts.c.id).limit(1)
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
