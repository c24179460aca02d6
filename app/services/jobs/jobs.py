"""Queue, read, cancel and retry jobs."""

import logging
import re
import secrets
import time
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection, select, update

from app.errors import Conflict, NotFound
from app.services.common.records import Page, Paging, lock_dataset, page_of, rewrite
from app.services.datasets.ids import normal_id
from app.services.jobs import queue
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.faults import if_stores_allow
from app.storage.tables import jobs

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
WITHHELD = "The reason quoted the dataset's values, and was removed when a customer was erased."
log = logging.getLogger(__name__)


class Job(BaseModel):
    id: str = Field(examples=["5f0c1b7e9a3d42c8b6e1f4a07d92c3be"])
    kind: str = Field(examples=["edition"])
    subject: str = Field(description="The dataset, campaign or classifier.", examples=["spring"])
    subject_deleted: bool = Field(description="If so, anything that now has the name is not this job's subject.")
    state: State
    progress: float = Field(description="From 0 to 1.")
    stage: str | None
    result: dict[str, Any] | None
    error: str | None
    attempts: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def show(row: Record) -> Job:
    return Job.model_validate({**row._mapping, "id": row.uid})


def new_uid() -> str:
    return secrets.token_hex(16)


def upload_key(job_uid: str) -> str:
    return f"uploads/{job_uid}"


def enqueue(
    connection: Connection,
    kind: str,
    dataset_id: int,
    subject: str,
    arguments: dict[str, Any],
    *,
    join_running: bool = False,
) -> Job:
    """Add a job, or join an equal one that has not started. Call `submit` once the transaction is committed."""
    lock_dataset(connection, dataset_id)
    joinable = jobs.c.state.in_(queue.UNFINISHED if join_running else ["queued"])
    for row in connection.execute(
        select(jobs).where(jobs.c.dataset_id == dataset_id, joinable).order_by(jobs.c.id.desc())
    ).all():
        if row.kind == "import" and not join_running:  # jobs ahead of it would run without its data
            break
        if (row.kind, row.subject, row.arguments) == (kind, subject, arguments):
            return show(row)
    return show(queue.add(connection, kind, dataset_id, subject, arguments, new_uid()))


def dispatch(backend: Backend) -> None:
    """Send the jobs that may start and have not been sent, or whose message seems lost."""
    now = time.time()
    with backend.db.read() as connection:
        ready = connection.execute(
            select(*jobs.c["id", "uid", "sent_at"]).where(queue.may_start()).order_by(jobs.c.id)
        ).all()
    due = [job for job in ready if job.sent_at is None]
    late = [job for job in ready if job.sent_at and job.sent_at < now - backend.settings.lease_seconds]
    # While the workers are busy or away, the messages are still there, and more would only pile up.
    if late and (backend.broker.backlog() or 0) < len(ready) - len(due):
        due = late + due
    sent = [job.id for job in due if backend.broker.send(queue.RUN_JOB, job.uid)]
    if sent:
        with backend.db.write() as connection:
            connection.execute(update(jobs).where(jobs.c.id.in_(sent)).values(sent_at=now))


def submit(backend: Backend, job: Job) -> Job:
    """Hand a job that was just queued to the workers. It is stored, so the answer is yes even if that fails."""
    log.info("Queued %s", job.kind, extra={"fields": {"job_id": job.id}})
    with if_stores_allow():
        dispatch(backend)
    return job


def get_job(backend: Backend, uid: str) -> Job:
    with backend.db.read() as connection:
        return show(_find(connection, uid))


def wait_for(backend: Backend, job: Job, seconds: float) -> Job:
    """The job once it has ended, or as it stands when the time is up."""
    deadline = time.monotonic() + seconds
    while job.finished_at is None and time.monotonic() < deadline:
        time.sleep(0.1)
        job = get_job(backend, job.id)
    return job


def list_jobs(backend: Backend, paging: Paging, **wanted: str | None) -> Page[Job]:
    query = select(jobs).filter_by(**{name: value for name, value in wanted.items() if value})
    if wanted.get("subject"):
        query = query.filter_by(subject_deleted=False)
    with backend.db.read() as connection:
        return page_of(connection, query.order_by(jobs.c.id.desc()), paging, show)


def cancel_job(backend: Backend, uid: str) -> Job:
    with backend.db.write() as connection:
        unfinished = update(jobs).where(jobs.c.uid == uid, jobs.c.state.in_(queue.UNFINISHED))
        connection.execute(unfinished.values(queue.ended("cancelled")))
        job = _find(connection, uid)
    if job.state != "cancelled":
        raise Conflict(f"The job has already {job.state}.")
    dispatch(backend)
    return show(job)


def retry_job(backend: Backend, uid: str) -> Job:
    """The job goes to the back of the queue, under the same id."""
    with backend.db.write() as connection:
        lock_dataset(connection, _find(connection, uid).dataset_id)
        job = _find(connection, uid)
        if job.state not in ("failed", "cancelled"):
            raise Conflict(f"Only a failed or cancelled job can be retried; this one is {job.state}.")
        if job.subject_deleted:
            raise Conflict(f"The job was for {job.subject!r}, which has been deleted.")
        if job.kind == "import" and uid not in backend.files.names("uploads"):
            raise Conflict("The uploaded file is no longer kept. Upload it again.")
        connection.execute(jobs.delete().where(jobs.c.id == job.id))
        job = queue.add(connection, job.kind, job.dataset_id, job.subject, job.arguments, uid)
    return submit(backend, show(job))


def errors_quote(connection: Connection, dataset: Record, user: str) -> bool:
    errors = connection.scalars(select(jobs.c.error).where(jobs.c.dataset_id == dataset.id, jobs.c.error.is_not(None)))
    return any(re.search(rf"(?<!\w){re.escape(normal_id(user))}(?!\w)", error, re.IGNORECASE) for error in errors)


def without_quotes(error: str) -> str:
    """Nobody can tell whose name or town a quoted cell is, so after an erasure no error may quote any."""
    return WITHHELD if re.search(r"""(?<!\w)['"“]""", error) else error


def withhold_errors(connection: Connection, dataset: Record) -> None:
    failed = (jobs.c.dataset_id == dataset.id) & (jobs.c.state == "failed")
    connection.execute(update(jobs).where(failed).values(result=None))  # the choices that a question offered
    rewrite(connection, jobs.c.error, failed, without_quotes)


def _find(connection: Connection, uid: str) -> Record:
    row = connection.execute(select(jobs).where(jobs.c.uid == uid)).first()
    if row is None:
        raise NotFound(f"There is no job {uid!r}.")
    return row
