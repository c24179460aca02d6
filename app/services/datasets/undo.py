"""Take an import out again.

For interactions that means merging its customers' lines anew. It is a job, so that it takes turns with imports and
outlives its process, but the request itself does the work.
"""

import time
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import Conflict, NotFound
from app.services.common.rows import find_locked, lock_dataset, raise_revision, refresh_editions
from app.services.datasets import tallies
from app.services.datasets.changes import Change, hide
from app.services.datasets.imports import Import, current_imports
from app.services.datasets.steps import replay_days, write_edit
from app.services.datasets.views import TableView
from app.services.jobs import jobs, queue
from app.services.jobs.context import Interrupted, JobContext, heartbeat
from app.storage.backend import Backend
from app.storage.tables import DatasetRow, GenerationRow, ImportRow


def undo_import(backend: Backend, name: str, number: int) -> None:
    with backend.db.write() as session:
        dataset = find_locked(session, DatasetRow, name)
        undone = _undoable(session, dataset, number)
        if undone.table_name != "interactions":
            hide(undone, raise_revision(dataset))
            refresh_editions(session, dataset)
            return
        uid = queue.add(session, "undo", dataset.id, name, {"import": number}, queue.new_uid()).uid
        if (job := queue.claim(session, uid, backend.settings.lease_seconds)) is None:
            raise Conflict(
                f"Job {queue.unfinished_import(session, dataset.id)} is changing the dataset. Wait, or cancel it."
            )
    context = JobContext(backend, job)
    try:
        with heartbeat(context.renew_lease):
            run_undo(context)
    except Interrupted:
        raise Conflict(f"The undo was interrupted. Job {uid} says whether it goes on.") from None
    jobs.dispatch(backend)


def _undoable(session: Session, dataset: DatasetRow, number: int) -> ImportRow:
    found = session.scalar(current_imports(dataset).filter_by(id=number))
    if found is None:
        raise NotFound(f"Dataset {dataset.name!r} has no import {number}, or it was undone or replaced.")
    if not Import.model_validate(found).undoable:
        raise Conflict("The rows that this import replaced are kept for a week, and are gone. Replace it instead.")
    return found


def run_undo(context: JobContext) -> None:
    with context.write() as session:
        dataset = lock_dataset(session, context.dataset.id)
        undone, view = _undoable(session, dataset, context.job.arguments["import"]), TableView.current(dataset)
        row = ImportRow(dataset_id=dataset.id, table_name="interactions", undoes=undone.id, token=context.token)
        row.created_at = time.time()
        session.add(row)
        source, change = view.generation(session), Change(dataset, row, view.generation(session, without=undone.id))
        later = select(ImportRow).where(view.condition, ImportRow.id != undone.id)
        kept = session.scalars(later).all() if undone.replaces else []
    if undone.replaces:
        _bring_over(context, change, source, kept)
    else:
        _replay_without(context, change, undone)
    with context.write() as session:
        dataset = lock_dataset(session, dataset.id)
        change.catch_up(session, source)
        change.finish(session, dataset)
        context.succeed(session, {"import": undone.id})


def _replay_without(context: JobContext, change: Change, undone: ImportRow) -> None:
    with context.backend.db.read() as session:
        for customers in tallies.customer_ranges(session, change.generation.id):
            write_edit(
                context,
                change,
                change.replay(session, change.originals_of(session, change.generation, [undone], customers)),
            )
    if undone.starts is not None and undone.ends is not None:
        replay_days(context, change, (undone.starts, undone.ends))


def _bring_over(context: JobContext, change: Change, source: GenerationRow, imports: Sequence[ImportRow]) -> None:
    """Merge the imports that came after a replacement into the generation that it replaced."""
    with context.backend.db.read() as session:
        for customers in tallies.customer_ranges(session, source.id) if imports else ():
            originals = change.originals_of(session, source, imports, customers)
            write_edit(context, change, change.shelve(originals))
            write_edit(context, change, change.replay(session, originals))
    for each in imports:
        if each.starts is not None and each.ends is not None:
            replay_days(context, change, (each.starts, each.ends))
