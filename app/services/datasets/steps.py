"""The steps that the import and undo jobs share. Each writes in short transactions."""

from app import failpoints
from app.services.datasets import tallies
from app.services.datasets.changes import Change, Edit
from app.services.datasets.interactions import periods_of
from app.services.jobs.context import JobContext
from app.storage.tables import interactions


def replay_days(context: JobContext, change: Change, during: tuple[int, int]) -> None:
    """Merge again the customers and items that have a line on these days, which the change takes out or puts back."""
    generation, dated = change.generation, interactions.c.timestamp.between(*during)
    periods = periods_of(generation, context.dataset.kind, during)
    with context.backend.db.read() as session:
        for customers in tallies.customer_ranges(session, generation.id):
            write_edit(
                context,
                change,
                change.replay(session, change.originals(session, generation, periods, customers, dated)),
            )


def write_edit(context: JobContext, change: Change, edit: Edit) -> None:
    for piece in edit.pieces():
        with context.write() as session:
            change.write(session, piece)
        failpoints.reach("change-written")
