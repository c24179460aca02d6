"""What campaigns and classifiers share: named settings on a dataset, which jobs run on request or on a schedule."""

import time

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import BadInput, Conflict, NotFound
from app.services.common.rows import find, find_locked
from app.services.jobs import queue
from app.services.jobs.jobs import Job, enqueue
from app.services.jobs.schedules import Schedule
from app.services.keys.keys import withdraw_access
from app.storage.backend import Backend
from app.storage.database import upsert
from app.storage.tables import DatasetRow, Document, JobRow, SubjectRow


def dataset_named(session: Session, name: str) -> DatasetRow:
    """Lock the dataset that a request's body names. An unknown one is a fault of the body, not a 404."""
    try:
        return find_locked(session, DatasetRow, name)
    except NotFound as error:
        raise BadInput(str(error)) from None


def save[Subject: SubjectRow](
    session: Session, model: type[Subject], name: str, dataset: DatasetRow, settings: Document
) -> Subject:
    new = upsert(session, model).values(name=name, dataset_id=dataset.id, settings={})
    session.execute(new.on_conflict_do_nothing())
    row = find(session, model, name)
    if row.dataset_id != dataset.id:
        raise Conflict(
            f"{name!r} belongs to dataset {row.settings['dataset']!r}. Delete it first, or use another name."
        )
    if settings["schedule"] != row.settings.get("schedule"):
        row.next_run_at = settings["schedule"] and Schedule(**settings["schedule"]).next_after(time.time())
    row.settings = settings
    return row


def list_names(backend: Backend, model: type[SubjectRow]) -> list[str]:
    with backend.db.read() as session:
        return list(session.scalars(select(model.name)))


def queue_run(backend: Backend, model: type[SubjectRow], name: str) -> Job:
    with backend.db.write() as session:
        return enqueue(session, model.job_kinds[0], find(session, model, name).dataset_id, name, {})


def remove(session: Session, subject: SubjectRow) -> None:
    """Its jobs and keys are detached from its name, which something else may take."""
    its_jobs = JobRow.kind.in_(subject.job_kinds) & (JobRow.subject == subject.name)
    queue.update_where(session, queue.ended("cancelled"), its_jobs, queue.IS_UNFINISHED)
    queue.update_where(session, {"subject_deleted": True}, its_jobs)
    withdraw_access(session, subject)
    session.delete(subject)
