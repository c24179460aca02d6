"""Share a job's parts among free workers. The job's own worker takes parts too, so it needs no free one."""

import json
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from sqlalchemy import Text, cast, delete, func, select, update

from app import failpoints
from app.services.common.folders import Folder
from app.services.jobs import queue
from app.services.jobs.context import JobContext, heartbeat
from app.storage.backend import Backend
from app.storage.tables import JobRow, PartRow

Part = dict[str, Any]
Solver = Callable[[Part], Any]  # gives the same answer, as JSON, on any worker
_OWNERS = select(JobRow.uid + "-" + cast(JobRow.revision, Text)).where(
    queue.IS_UNFINISHED, JobRow.revision.is_not(None)
)
FOLDER = Folder("parts", lambda: _OWNERS)  # for data that is too large for a row
MAX_HELPERS = 32
POLL_SECONDS = 0.05
IS_UNSOLVED = PartRow.result.is_(None)


def _owner(context: JobContext) -> str:
    """Parts belong to a job and the revision that it reads, so that the next attempt can reuse their results."""
    return f"{context.job.uid}-{context.revision}"


def folder_of(context: JobContext) -> str:
    return f"{FOLDER.name}/{_owner(context)}"


def prune_parts(backend: Backend) -> None:
    with backend.db.write() as session:
        session.execute(delete(PartRow).where(PartRow.owner.not_in(_OWNERS)))
    FOLDER.prune(backend)


def spread(context: JobContext, solve: Solver, parts: list[Part], share_of_job: float = 0) -> list[Any]:
    """The parts' results, in order. Together they make up `share_of_job` in its progress."""
    if not parts:
        return []
    backend, start, numbers = context.backend, context.share, _offer(context, parts)
    ours = PartRow.id.in_(numbers)
    for _ in parts[1:MAX_HELPERS]:
        backend.broker.send(queue.HELP_JOB, context.job.uid)
    while True:
        worked = solve_next(context, solve)
        with backend.db.read() as session:
            left = session.execute(select(func.count()).where(ours, IS_UNSOLVED)).scalar_one()
        context.progress(start + share_of_job * (1 - left / len(parts)), context.stage)
        if not left:
            break
        if not worked:
            time.sleep(POLL_SECONDS)
    with context.write() as session:
        results = {row.id: row.result["value"] for row in session.scalars(select(PartRow).where(ours)) if row.result}
    return [results[number] for number in numbers]


def _offer(context: JobContext, parts: list[Part]) -> list[int]:
    """Store the parts, and return their rows' ids. Those that an earlier attempt solved are reused."""
    text, owner = partial(json.dumps, sort_keys=True), _owner(context)
    with context.write() as session:
        session.execute(delete(PartRow).filter_by(owner=owner).where(IS_UNSOLVED))
        solved = {text(row.arguments): row for row in session.scalars(select(PartRow).filter_by(owner=owner))}
        rows = [solved.get(text(part)) or PartRow(owner=owner, arguments=part) for part in parts]
        session.add_all(rows)
    return [row.id for row in rows]


def solve_next(context: JobContext, solve: Solver) -> bool:
    """Solve one part that nobody holds, if there is one. A lost worker's part is free again when its lease ends."""
    backend, lease = context.backend, context.backend.settings.lease_seconds
    free = select(PartRow).filter_by(owner=_owner(context)).order_by(PartRow.id).limit(1)
    free = free.where(IS_UNSOLVED, PartRow.lease_until < time.time(), queue.is_held(context.token))
    with backend.db.write() as session:
        part = session.scalar(free.with_for_update(skip_locked=True))
        if part is None:
            return False
        part.lease_until = time.time() + lease
    store = partial(_store, backend, part.id)
    try:
        with heartbeat(lambda: store(lease_until=time.time() + lease)):
            failpoints.reach("part-claimed")
            store(result={"value": solve(part.arguments)})
    except Exception:
        store(lease_until=0)  # so that the job's own worker takes it
        raise
    return True


def _store(backend: Backend, part_id: int, **values: Any) -> None:
    with backend.db.write() as session:
        session.execute(update(PartRow).filter_by(id=part_id).values(values))
