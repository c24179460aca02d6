"""Which processes are alive, and whether the service as a whole is ready."""

import time
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import delete, func, select

from app.services.common.folders import DAY
from app.storage.backend import Backend
from app.storage.faults import if_stores_allow
from app.storage.tables import JobRow, ProcessRow

Role = Literal["worker", "scheduler"]


class Readiness(BaseModel):
    database: bool
    broker: bool
    worker: bool
    scheduler: bool


def report_alive(backend: Backend, name: str, role: Role) -> None:
    with backend.db.write() as session:
        session.merge(ProcessRow(name=name, role=role, seen_at=time.time()))


def report_gone(backend: Backend, name: str) -> None:
    with backend.db.write() as session:
        session.execute(delete(ProcessRow).filter_by(name=name))


def prune_processes(backend: Backend) -> None:
    with backend.db.write() as session:
        session.execute(delete(ProcessRow).where(ProcessRow.seen_at < time.time() - DAY))


def count_alive(backend: Backend, role: Role) -> int:
    recent = ProcessRow.seen_at > time.time() - backend.settings.lease_seconds
    with backend.db.read() as session:
        return session.execute(select(func.count()).where(recent, ProcessRow.role == role)).scalar_one()


def job_counts(backend: Backend) -> Sequence[tuple[str, str, int]]:
    """Kind, state and how many."""
    with backend.db.read() as session:
        counted = select(JobRow.kind, JobRow.state, func.count()).group_by(JobRow.kind, JobRow.state)
        return session.execute(counted).all()


def longest_wait(backend: Backend) -> float:
    """Seconds since the oldest queued job was asked for."""
    with backend.db.read() as session:
        oldest = session.scalar(select(func.min(JobRow.created_at)).where(JobRow.state == "queued"))
    return time.time() - oldest if oldest else 0


def readiness(backend: Backend) -> Readiness:
    database = worker = scheduler = False
    with if_stores_allow():
        database, worker, scheduler = True, count_alive(backend, "worker") > 0, count_alive(backend, "scheduler") > 0
    broker = backend.broker.backlog() is not None
    return Readiness(database=database, broker=broker, worker=worker, scheduler=scheduler)
