"""The job queue's rows. A job is claimed with a fresh token, and every later write must show that token."""

import secrets
import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, insert, or_, select, update

from app.storage.database import Record
from app.storage.tables import datasets, jobs

RUN_JOB, HELP_JOB = "flyerkit.run_job", "flyerkit.help_job"  # the Celery tasks
UNFINISHED = ("queued", "running")
MAX_ATTEMPTS = 3
RELEASED = {"token": None, "lease_until": None, "stage": None}
REQUEUED = RELEASED | {"state": "queued", "progress": 0, "sent_at": None}
GIVEN_BACK = REQUEUED | {"attempts": jobs.c.attempts - 1}  # through no fault of the job's


def add(
    connection: Connection, kind: str, dataset_id: int, subject: str, arguments: dict[str, Any], uid: str
) -> Record:
    values = {"uid": uid, "kind": kind, "dataset_id": dataset_id, "subject": subject, "arguments": arguments}
    return connection.execute(
        insert(jobs).values(**values, state="queued", created_at=time.time()).returning(jobs)
    ).one()


def may_start() -> ColumnElement[bool]:
    """A job waits for its dataset's earlier imports, and for earlier jobs that write the same thing."""
    earlier = jobs.alias()
    same_work = (earlier.c.kind == jobs.c.kind) & (earlier.c.subject == jobs.c.subject)
    blocked = exists().where(
        earlier.c.dataset_id == jobs.c.dataset_id,
        earlier.c.id < jobs.c.id,
        earlier.c.state.in_(UNFINISHED),
        or_(earlier.c.kind == "import", same_work),
    )
    return (jobs.c.state == "queued") & ~blocked


def claim(connection: Connection, uid: str, lease_seconds: float) -> Record | None:
    now = time.time()
    claimed = update(jobs).values(
        state="running",
        token=secrets.token_hex(16),
        attempts=jobs.c.attempts + 1,
        lease_until=now + lease_seconds,
        started_at=now,
        revision=select(datasets.c.revision).where(datasets.c.id == jobs.c.dataset_id).scalar_subquery(),
    )
    return connection.execute(claimed.where(jobs.c.uid == uid, may_start()).returning(jobs)).first()


def update_held(connection: Connection, job: Record, **values: Any) -> bool:
    """False once the job was cancelled or given to another worker."""
    return bool(
        connection.execute(update(jobs).where(jobs.c.id == job.id, jobs.c.token == job.token).values(values)).rowcount
    )


def ended(state: str, **values: Any) -> dict[str, Any]:
    return RELEASED | {"state": state, "finished_at": time.time()} | values


def is_held(token: ColumnElement[Any]) -> ColumnElement[bool]:
    return exists().where(jobs.c.state == "running", jobs.c.token == token)
