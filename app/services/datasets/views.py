"""Which imports count in one revision of a dataset."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

from sqlalchemy import ColumnElement, exists, func, or_, select, true
from sqlalchemy.orm import Session, aliased

from app.errors import NotFound
from app.storage.tables import DatasetRow, GenerationRow, ImportRow

SHOWN_AT = func.coalesce(ImportRow.shown_at, 2**31 - 1).label("shown_at")  # a pending import comes last
BUYERS = "buyers"  # the table of what orders say about customers. Its imports come and go with those of the orders


@dataclass(frozen=True)
class TableView:
    """One table of a dataset as it stood at one revision."""

    dataset: DatasetRow
    revision: int
    table_name: str = "interactions"
    pending: int | None = None  # an unfinished import, read as if it were finished
    before: date | None = None  # a model reads no line from this day on, so that a past mailing can be replayed

    @classmethod
    def current(cls, dataset: DatasetRow, table_name: str = "interactions") -> Self:
        return cls(dataset, dataset.revision, table_name)

    def of(self, table_name: str) -> Self:
        return replace(self, table_name=table_name)

    @property
    def condition(self) -> ColumnElement[bool]:
        """Selects the view's imports."""
        shown = shown_in(self.dataset.id, self.table_name, self.revision)
        if self.pending is None:
            return shown
        own = aliased(ImportRow)
        replaced = exists().where(own.id == self.pending, own.table_name == self.table_name, own.replaces)
        is_pending = (ImportRow.id == self.pending) & (ImportRow.table_name == self.table_name)
        return or_(is_pending, shown & ~replaced)

    def generation(self, session: Session, without: int | None = None) -> GenerationRow:
        """The generation that holds the view's interactions, or that would if the import `without` were undone."""
        query = select(GenerationRow).filter_by(dataset_id=self.dataset.id).outerjoin(ImportRow)
        begun = in_force(ImportRow, self.revision) & ImportRow.id.is_distinct_from(without)
        query = query.where(GenerationRow.import_id.is_(None) | begun).order_by(GenerationRow.id.desc())
        if (found := session.scalar(query.limit(1))) is None:
            raise NotFound("The dataset has been deleted.")
        return found

    def changed_at(self, session: Session) -> int:
        """The last revision in which what is known of the view's customers or items changed."""
        tables = ("users", BUYERS) if self.table_name == "users" else (self.table_name,)
        ours = (ImportRow.dataset_id == self.dataset.id) & ImportRow.table_name.in_(tables)
        times = (ImportRow.shown_at, ImportRow.hidden_at)
        return max(session.scalar(select(func.max(each)).where(ours, each <= self.revision)) or 0 for each in times)

    def extra_columns(self, session: Session) -> list[str]:
        """The names of the columns besides the ids, the value and the time."""
        if self.table_name == "interactions":
            return self.generation(session).columns
        return columns_of(session, self.condition)


def columns_of(session: Session, imports: ColumnElement[bool]) -> list[str]:
    lists = session.scalars(select(ImportRow.extra_columns).where(imports).order_by(SHOWN_AT))
    return list(dict.fromkeys(name for names in lists for name in names))


def in_force(imports: type[ImportRow], revision: Any) -> ColumnElement[bool]:
    return (imports.shown_at <= revision) & or_(imports.hidden_at.is_(None), imports.hidden_at > revision)


def shown_in(dataset_id: Any, table_name: Any, revision: Any) -> ColumnElement[bool]:
    """Selects the imports that count in a revision: those not undone, from the last one that replaced the table."""

    def counts(each: type[ImportRow]) -> ColumnElement[bool]:
        return (each.dataset_id == dataset_id) & (each.table_name == table_name) & in_force(each, revision)

    other = aliased(ImportRow)
    start = select(func.coalesce(func.max(other.shown_at), 0)).where(counts(other), other.replaces == true())
    since_start = ImportRow.shown_at >= start.correlate_except(other).scalar_subquery()
    return counts(ImportRow) & since_start & ImportRow.undoes.is_(None)
