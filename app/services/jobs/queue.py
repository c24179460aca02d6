"""The job queue. A worker claims a job with a fresh token, and every later write must show that token."""

import secrets
import time
from typing import Any

from sqlalchemy import ColumnElement, SQLColumnExpression, exists, or_, select, update
from sqlalchemy.orm import Session, aliased

from app.services.jobs.notifications import announce
from app.storage.tables import DatasetRow, Document, JobRow

RUN_JOB, HELP_JOB = "flyerkit.run_job", "flyerkit.help_job"  # the Celery tasks
MAX_ATTEMPTS = 3
CHANGES_DATA = ("import", "undo")  # the kinds of job that later jobs of their dataset wait for
IS_UNFINISHED, IS_RUNNING = JobRow.state.in_(["queued", "running"]), JobRow.state == "running"
RELEASED = {"token": None, "lease_until": None, "stage": None}
REQUEUED = RELEASED | {"state": "queued", "progress": 0, "sent_at": None}
GIVEN_BACK = REQUEUED | {"attempts": JobRow.attempts - 1}  # the job was not at fault, so the attempt does not count


def new_uid() -> str:
    return secrets.token_hex(16)


def add(session: Session, kind: str, dataset_id: int, subject: str, arguments: Document, uid: str) -> JobRow:
    job = JobRow(uid=uid, kind=kind, dataset_id=dataset_id, subject=subject, arguments=arguments)
    job.state, job.created_at = "queued", time.time()
    session.add(job)
    session.flush()
    return job


def unfinished_import(session: Session, dataset_id: int) -> str | None:
    return session.scalar(
        select(JobRow.uid).filter_by(dataset_id=dataset_id).where(JobRow.kind.in_(CHANGES_DATA), IS_UNFINISHED)
    )


def may_start() -> ColumnElement[bool]:
    """A job waits for its dataset's earlier imports, and for earlier jobs of the same kind and subject."""
    earlier = aliased(JobRow)
    blocked = exists().where(
        earlier.dataset_id == JobRow.dataset_id,
        earlier.id < JobRow.id,
        earlier.state.in_(["queued", "running"]),
        or_(earlier.kind.in_(CHANGES_DATA), (earlier.kind == JobRow.kind) & (earlier.subject == JobRow.subject)),
    )
    return (JobRow.state == "queued") & ~blocked


def claim(session: Session, uid: str, lease_seconds: float) -> JobRow | None:
    now = time.time()
    claimed = update(JobRow).values(
        state="running",
        token=new_uid(),
        attempts=JobRow.attempts + 1,
        lease_until=now + lease_seconds,
        started_at=now,
        revision=select(DatasetRow.revision).where(DatasetRow.id == JobRow.dataset_id).scalar_subquery(),
    )
    return session.scalar(claimed.where(JobRow.uid == uid, may_start()).returning(JobRow))


def update_held(session: Session, job: JobRow, **values: Any) -> bool:
    """Returns False, and changes nothing, once the job was cancelled or given to another worker."""
    return update_where(session, values, JobRow.id == job.id, JobRow.token == job.token)


def update_where(session: Session, values: dict[str, Any], *conditions: ColumnElement[bool]) -> bool:
    """Returns whether there was such a job."""
    changed = update(JobRow).where(*conditions).values(values)
    jobs = session.execute(changed.returning(JobRow.uid.label("job"), JobRow.kind, JobRow.subject)).all()
    for job in jobs if values.get("state") == "failed" else ():
        announce(session, "job.failed", job._asdict())  # not the error, which may quote a customer
    return bool(jobs)


def ended(state: str, **values: Any) -> dict[str, Any]:
    return RELEASED | {"state": state, "finished_at": time.time()} | values


def is_held(token: SQLColumnExpression[Any] | str) -> ColumnElement[bool]:
    return exists().where(IS_RUNNING, JobRow.token == token)
