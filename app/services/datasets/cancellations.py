"""What the stored lines of cancelled orders tell. They never count, so they are on the shelves."""

import polars as pl
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.formats.read.statuses import CANCELLED
from app.services.datasets.attributes import ranges_over
from app.services.datasets.interactions import shelf, stored_in
from app.services.datasets.views import TableView
from app.storage.bulk import is_among, read_frame
from app.storage.tables import ImportRow, interactions


def cancelling_imports(session: Session, view: TableView) -> list[ImportRow]:
    files = select(ImportRow).where(view.of("interactions").condition, ImportRow.report.is_not(None))
    return [each for each in session.scalars(files) if each.report and CANCELLED in each.report["skipped"]]


def having_cancelled(session: Session, view: TableView, keys: pl.Series) -> pl.Series:
    """Those of these customers who have a cancelled order."""
    if keys.is_empty() or not (imports := cancelling_imports(session, view)):
        return keys.clear()
    generation, shelves = view.generation(session).id, {shelf(period) for each in imports for period in each.periods}
    query = select(interactions.c.customer_key).where(
        interactions.c.cancelled.is_not(None),
        is_among(session, interactions.c.import_id, [each.id for each in imports]),
    )
    found = (
        read_frame(session, query.where(stored_in(session, generation, shelves, some))) for some in ranges_over(keys)
    )
    return keys.filter(keys.is_in(pl.concat(found)["customer_key"].implode()))
