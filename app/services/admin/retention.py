"""Remove what is no longer needed, so that disk and Redis stay bounded."""

import shutil
import time

from sqlalchemy import delete, exists, func, select, update

from app.services.admin.file_store import sweep_files
from app.services.common.records import lock_dataset
from app.services.datasets.imports import sweep_imports
from app.services.editions.editions import cache_space
from app.services.jobs import parts, queue
from app.storage.backend import Backend
from app.storage.tables import campaigns, editions, jobs, members, workers

DAY = 86_400


def sweep(backend: Backend) -> None:
    _retire_editions(backend)
    sweep_editions(backend)
    sweep_imports(backend)
    _sweep_jobs(backend)
    backend.broker.prune()
    sweep_files(backend)
    sweep_scratch(backend)


def _retire_editions(backend: Backend) -> None:
    """Keep a campaign's newest few, and any that is live, locked or has been mailed."""
    age = func.row_number().over(partition_by=editions.c.campaign_id, order_by=editions.c.number.desc()).label("age")
    ranked = select(editions.c.id, editions.c.campaign_id, age).where(editions.c.number.is_not(None)).subquery()
    old = select(ranked.c.id, campaigns.c.dataset_id).join_from(
        ranked, campaigns, campaigns.c.id == ranked.c.campaign_id
    )
    unneeded = (
        ~editions.c.locked
        & editions.c.exported_at.is_(None)
        & ~exists().where(campaigns.c.live_edition_id == editions.c.id)
    )
    with backend.db.read() as connection:
        spare = ranked.c.id.in_(select(editions.c.id).where(unneeded))
        candidates = connection.execute(old.where(ranked.c.age > backend.settings.keep_editions, spare)).all()
    for edition in candidates:
        with backend.db.write() as connection:
            lock_dataset(connection, edition.dataset_id)
            connection.execute(update(editions).where(editions.c.id == edition.id, unneeded).values(number=None))


def sweep_editions(backend: Backend) -> None:
    """Delete editions that were retired, or whose job has ended without completing them."""
    with backend.db.read() as connection:
        dead = connection.execute(
            select(editions).where(editions.c.number.is_(None), ~queue.is_held(editions.c.token))
        ).all()
    for edition in dead:
        backend.cache.drop(cache_space(edition))
        with backend.db.write() as connection:
            connection.execute(delete(members).where(members.c.edition_id == edition.id))
            connection.execute(delete(editions).where(editions.c.id == edition.id))


def _sweep_jobs(backend: Backend) -> None:
    with backend.db.write() as connection:
        connection.execute(delete(jobs).where(jobs.c.finished_at < time.time() - backend.settings.keep_jobs_days * DAY))
        parts.sweep_parts(connection)
        connection.execute(delete(workers).where(workers.c.seen_at < time.time() - DAY))


def sweep_scratch(backend: Backend) -> None:
    """Delete what killed jobs left on this machine."""
    folders = {path.name for path in backend.scratch.iterdir()}
    with backend.db.read() as connection:
        folders -= set(connection.scalars(select(jobs.c.token).where(jobs.c.state == "running")))
    for name in folders:
        shutil.rmtree(backend.scratch / name, ignore_errors=True)
