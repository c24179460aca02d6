"""Queue, read, cancel and retry jobs."""

import logging
import re
import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from pydantic import AliasChoices, AliasPath, BaseModel, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.errors import Conflict, NotFound
from app.services.common.folders import DAY
from app.services.common.paging import Page, Paging
from app.services.common.rows import find, lock_dataset
from app.services.jobs import queue
from app.storage.backend import Backend
from app.storage.faults import if_stores_allow
from app.storage.tables import DatasetRow, Document, JobRow

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
WITHHELD = "The reason quoted the dataset's values, and was removed when a customer was erased."
log = logging.getLogger(__name__)


class Job(BaseModel, from_attributes=True):
    id: str = Field(validation_alias=AliasChoices("uid", "id"), examples=["5f0c1b7e9a3d42c8b6e1f4a07d92c3be"])
    kind: str = Field(examples=["edition"])
    subject: str = Field(description="The dataset, campaign or classifier.", examples=["spring"])
    subject_deleted: bool = Field(description="If so, anything that now has the name is not this job's subject.")
    file: str | None = Field(
        None, validation_alias=AliasChoices(AliasPath("arguments", "file"), "file"), description="An import's file."
    )
    state: State
    progress: float = Field(description="From 0 to 1.")
    stage: str | None
    result: dict[str, Any] | None
    error: str | None
    attempts: int
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def upload_path(job_uid: str) -> str:
    return f"uploads/{job_uid}"


def enqueue(
    session: Session, kind: str, dataset_id: int, subject: str, arguments: Document, *, join_running: bool = False
) -> Job:
    """Add a job, or join an equal one that has not started. Call `submit` once the transaction is committed."""
    lock_dataset(session, dataset_id)
    joinable = select(JobRow).where(queue.IS_UNFINISHED if join_running else JobRow.state == "queued")
    for job in session.scalars(joinable.filter_by(dataset_id=dataset_id).order_by(JobRow.id.desc())).all():
        if job.kind in queue.CHANGES_DATA and not join_running:  # an equal job queued before it would miss its rows
            break
        if (job.kind, job.subject, job.arguments) == (kind, subject, arguments):
            return Job.model_validate(job)
    return Job.model_validate(queue.add(session, kind, dataset_id, subject, arguments, queue.new_uid()))


def dispatch(backend: Backend) -> None:
    """Send the jobs that may start and have not been sent, or whose message seems lost."""
    now = time.time()
    with backend.db.read() as session:
        ready = session.scalars(select(JobRow).where(queue.may_start()).order_by(JobRow.id)).all()
    due = [job for job in ready if job.sent_at is None]
    late = [job for job in ready if job.sent_at and job.sent_at < now - backend.settings.lease_seconds]
    # If the broker still has the messages, the workers are only busy or down, and more would pile up.
    if late and (backend.broker.backlog() or 0) < len(ready) - len(due):
        due = late + due
    if sent := [job.id for job in due if backend.broker.send(queue.RUN_JOB, job.uid)]:
        with backend.db.write() as session:
            queue.update_where(session, {"sent_at": now}, JobRow.id.in_(sent))


def submit(backend: Backend, job: Job) -> Job:
    """Hand a job that was just queued to the workers. If that fails, the scheduler sends it later."""
    log.info("Queued %s", job.kind, extra={"fields": {"job_id": job.id}})
    with if_stores_allow():
        dispatch(backend)
    return job


def find_job(session: Session, uid: str) -> JobRow:
    job = session.scalar(select(JobRow).filter_by(uid=uid))
    if job is None:
        raise NotFound(f"There is no job {uid!r}.")
    return job


def get_job(backend: Backend, uid: str) -> Job:
    with backend.db.read() as session:
        return Job.model_validate(find_job(session, uid))


def find_newest(session: Session, dataset: str, **wanted: str) -> JobRow | None:
    query = select(JobRow).filter_by(dataset_id=find(session, DatasetRow, dataset).id, subject_deleted=False, **wanted)
    return session.scalar(query.order_by(JobRow.id.desc()).limit(1))


def last_job(backend: Backend, dataset: str, kind: str, subject: str) -> Job | None:
    with backend.db.read() as session:
        job = find_newest(session, dataset, kind=kind, subject=subject)
    return Job.model_validate(job) if job else None


def wait_for(backend: Backend, job: Job, seconds: float) -> Job:
    """The job once it has ended, or as it stands when the time is up."""
    deadline = time.monotonic() + seconds
    while job.finished_at is None and time.monotonic() < deadline:
        time.sleep(0.1)
        job = get_job(backend, job.id)
    return job


def list_jobs(backend: Backend, paging: Paging, **wanted: str | None) -> Page[Job]:
    query = select(JobRow).filter_by(**{name: value for name, value in wanted.items() if value})
    if wanted.get("subject"):
        query = query.filter_by(subject_deleted=False)
    with backend.db.read() as session:
        return paging.of_query(session, query.order_by(JobRow.id.desc()), Job.model_validate)


def time_zones_of(backend: Backend, jobs: Sequence[Job]) -> dict[str, str | None]:
    """The zone of each job's dataset, by the job's id."""
    query = select(JobRow.uid, DatasetRow.time_zone).join(DatasetRow).where(JobRow.uid.in_([job.id for job in jobs]))
    with backend.db.read() as session:
        return dict(session.execute(query).all())


def cancel_job(backend: Backend, uid: str) -> Job:
    with backend.db.write() as session:
        queue.update_where(session, queue.ended("cancelled"), JobRow.uid == uid, queue.IS_UNFINISHED)
        job = find_job(session, uid)
    if job.state != "cancelled":
        raise Conflict(f"The job has already {job.state}.")
    dispatch(backend)
    return Job.model_validate(job)


def retry_job(backend: Backend, uid: str) -> Job:
    """The job goes to the back of the queue, under the same id."""
    with backend.db.write() as session:
        lock_dataset(session, find_job(session, uid).dataset_id)
        job = find_job(session, uid)
        if job.state not in ("failed", "cancelled"):
            raise Conflict(f"Only a failed or cancelled job can be retried; this one is {job.state}.")
        if job.subject_deleted:
            raise Conflict(f"The job was for {job.subject!r}, which has been deleted.")
        if job.kind == "import" and uid not in backend.files.names("uploads"):
            raise Conflict("The uploaded file is no longer kept. Upload it again.")
        session.execute(delete(JobRow).filter_by(id=job.id))
        again = Job.model_validate(queue.add(session, job.kind, job.dataset_id, job.subject, job.arguments, uid))
    return submit(backend, again)


def prune_jobs(backend: Backend) -> None:
    with backend.db.write() as session:
        session.execute(delete(JobRow).where(JobRow.finished_at < time.time() - backend.settings.keep_jobs_days * DAY))


def failed_jobs(session: Session, dataset: DatasetRow) -> Sequence[JobRow]:
    return session.scalars(select(JobRow).filter_by(dataset_id=dataset.id, state="failed")).all()


def without_quotes(error: str) -> str:
    """It cannot be told whose name or town a quoted cell is, so after an erasure no error may quote any."""
    return WITHHELD if re.search(r"""(?<!\w)['"“]""", error) else error


def withhold_errors(session: Session, dataset: DatasetRow) -> None:
    """On an erasure, clear failed jobs' results and the errors that quote values. Both may hold customer data."""
    for job in failed_jobs(session, dataset):
        job.error, job.result = without_quotes(job.error or ""), None
