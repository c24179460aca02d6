"""What campaigns and classifiers share: named settings on a dataset, run on request or on a schedule."""

import time
from typing import Any

from sqlalchemy import Connection, Table, delete, update

from app.errors import BadInput, Conflict, NotFound
from app.services.common.records import by_id, find, find_locked
from app.services.jobs import jobs, queue
from app.services.jobs.schedules import JOB_OF, Schedule
from app.services.keys.keys import withdraw_access
from app.storage.backend import Backend
from app.storage.database import Record, upsert
from app.storage.tables import datasets
from app.storage.tables import jobs as job_rows


def dataset_named(connection: Connection, name: str) -> Record:
    """The locked dataset that a request's body names."""
    try:
        return find_locked(connection, datasets, name)
    except NotFound as error:
        raise BadInput(str(error)) from None


def save(connection: Connection, table: Table, name: str, dataset: Record, settings: dict[str, Any]) -> Record:
    new = upsert(connection, table).values(name=name, dataset_id=dataset.id, settings={})
    connection.execute(new.on_conflict_do_nothing())
    row = find(connection, table, name)
    if row.dataset_id != dataset.id:
        raise Conflict(
            f"{name!r} belongs to dataset {row.settings['dataset']!r}. Delete it first, or use another name."
        )
    due = row.next_run_at
    if settings["schedule"] != row.settings.get("schedule"):
        due = settings["schedule"] and Schedule(**settings["schedule"]).next_after(time.time())
    connection.execute(update(table).where(table.c.id == row.id).values(settings=settings, next_run_at=due))
    return by_id(connection, table, row.id)


def queue_run(backend: Backend, table: Table, name: str) -> jobs.Job:
    with backend.db.write() as connection:
        return jobs.enqueue(connection, JOB_OF[table], find(connection, table, name).dataset_id, name, {})


def remove(connection: Connection, table: Table, row: Record, job_kinds: tuple[str, ...]) -> None:
    """Its jobs and keys let go of the name, which something else may take."""
    ours = update(job_rows).where(job_rows.c.kind.in_(job_kinds), job_rows.c.subject == row.name)
    connection.execute(ours.where(job_rows.c.state.in_(queue.UNFINISHED)).values(queue.ended("cancelled")))
    connection.execute(ours.values(subject_deleted=True))
    withdraw_access(connection, table.name, row.name)
    connection.execute(delete(table).where(table.c.id == row.id))
