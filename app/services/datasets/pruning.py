"""Delete the rows of imports that were abandoned, undone, or replaced over a week ago."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, delete, exists, or_, select, true, update
from sqlalchemy.orm import Session, aliased

from app.services.datasets import attributes
from app.services.datasets.changes import HIDDEN_GRACE_SECONDS
from app.services.datasets.interactions import periods_of, stored_in, with_shelves
from app.services.jobs import queue
from app.storage import tables
from app.storage.backend import Backend
from app.storage.bulk import BATCH_ROWS, LAST_KEY, is_among
from app.storage.database import Database
from app.storage.tables import GenerationRow, ImportRow, JobRow, interactions


def prune_imports(backend: Backend, still_needed: ColumnElement[bool]) -> None:
    abandoned = ImportRow.shown_at.is_(None) & ~queue.is_held(ImportRow.token)
    replaced = _is_replaced(ImportRow.dataset_id, ImportRow.table_name, ImportRow.shown_at)
    unused = ((ImportRow.sweep_after < time.time()) | replaced) & ~_is_read(ImportRow.dataset_id) & ~still_needed
    with backend.db.read() as session:
        dead = session.scalars(select(ImportRow).where(abandoned | unused)).all()
        numbers = [each.id for each in dead]
        first_is_over = _is_replaced(GenerationRow.dataset_id, "interactions", 0) & ~_is_read(GenerationRow.dataset_id)
        over = or_(GenerationRow.dataset_id.is_(None), GenerationRow.import_id.is_(None) & first_is_over)
        ended = session.scalars(
            select(GenerationRow).where(over | is_among(session, GenerationRow.import_id, numbers))
        ).all()
    for generation in ended:
        _remove_generation(backend.db, generation)
    for each in dead:
        if each.table_name != "interactions":
            attributes.remove(backend.db, each.id)
    merged_in = [each for each in dead if each.table_name == "interactions" and not each.replaces]
    taken_back = [each for each in merged_in if each.shown_at is None or each.hidden_at is not None]
    for dataset_id in {each.dataset_id for each in taken_back if each.dataset_id}:
        _remove_lines(backend.db, dataset_id, [each for each in taken_back if each.dataset_id == dataset_id])
    if dead:
        with backend.db.write() as session:
            undos = is_among(session, ImportRow.undoes, numbers) & ImportRow.shown_at.is_not(None)
            session.execute(delete(ImportRow).where(is_among(session, ImportRow.id, numbers) | undos))


def _is_replaced(dataset_id: Any, table_name: Any, shown_at: Any) -> ColumnElement[bool]:
    later = aliased(ImportRow)
    return exists().where(
        later.dataset_id == dataset_id,
        later.replaces == true(),
        later.table_name == table_name,
        later.shown_at > shown_at,
        later.hidden_at.is_(None),
        later.undoable_until < time.time() - HIDDEN_GRACE_SECONDS,
    )


def _is_read(dataset_id: Any) -> ColumnElement[bool]:
    return exists().where(JobRow.dataset_id == dataset_id, queue.IS_RUNNING)


def _remove_generation(db: Database, generation: GenerationRow) -> None:
    _sweep(db, generation, lambda session, rows: session.execute(delete(interactions).where(rows)))
    with db.write() as session:
        session.execute(delete(tables.tallies).filter_by(generation_id=generation.id))
        session.execute(delete(GenerationRow).filter_by(id=generation.id))


def _remove_lines(db: Database, dataset_id: int, imports: Sequence[ImportRow]) -> None:
    """Delete what these imports wrote, and the merged lines that their undoing ended. Lift an abandoned one's marks."""
    abandoned, undone = ([each.id for each in imports if (each.shown_at is None) == wanted] for wanted in (True, False))
    column = interactions.c

    def clear(session: Session, rows: ColumnElement[bool]) -> None:
        undos = select(ImportRow.id).where(is_among(session, ImportRow.undoes, undone), ImportRow.shown_at.is_not(None))
        theirs = is_among(session, column.added_by, abandoned) | is_among(session, column.import_id, undone)
        session.execute(
            delete(interactions).where(rows, theirs | column.import_id.is_(None) & column.removed_by.in_(undos))
        )
        if abandoned:
            marked = is_among(session, column.removed_by, abandoned)
            session.execute(update(interactions).where(rows, marked).values(removed_by=None))

    with db.read() as session:
        generations = session.scalars(select(GenerationRow).filter_by(dataset_id=dataset_id)).all()
    for generation in generations:
        _sweep(db, generation, clear)


def _sweep(db: Database, generation: GenerationRow, clear: Callable[[Session, ColumnElement[bool]], object]) -> None:
    """Call `clear` on all the generation's rows, in short transactions."""
    key = interactions.c.customer_key
    for period in with_shelves(periods_of(generation)):
        done = -1
        while done < LAST_KEY:
            with db.write() as session:
                rest = select(key).where(stored_in(session, generation.id, [period], (done + 1, LAST_KEY)))
                last = session.scalar(rest.order_by(key).offset(BATCH_ROWS).limit(1)) or LAST_KEY
                clear(session, stored_in(session, generation.id, [period], (done + 1, last)))
            done = last
