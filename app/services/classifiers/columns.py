"""The columns that a classifier can use, and the names that they go by."""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.errors import BadInput
from app.formats.read.options import MONEY
from app.formats.read.values import as_written
from app.services.common.rows import find
from app.services.datasets.datasets import VALUE_NAMES
from app.services.datasets.views import TableView
from app.storage.backend import Backend
from app.storage.tables import DatasetRow, ImportRow

Source = tuple[str, str]  # a table, and a column of it
TABLES = ("interactions", "users", "items")


@dataclass(frozen=True)
class Columns:
    sources: dict[str, Source]
    headings: dict[str, str]  # what the file called those that are stored under a role's name, such as `title`

    def heading(self, name: str) -> str:
        return self.headings.get(name, name)

    @property
    def offered(self) -> dict[str, Source]:
        """By heading. `price` includes `price as written`, which is therefore not offered beside it."""
        twins = [("interactions", as_written(role)) for role in MONEY]
        return {self.heading(name): source for name, source in self.sources.items() if source not in twins}

    def named(self, text: str) -> str | None:
        """The column of this name or heading. Letter case counts only where it tells two apart."""
        names = {heading: name for name, heading in self.headings.items()} | {name: name for name in self.sources}
        alike = {name for each, name in names.items() if each.lower() == text.lower()}
        return names.get(text) or (alike.pop() if len(alike) == 1 else None)

    def find(self, text: str) -> str:
        if name := self.named(text):
            return name
        listed = ", ".join(self.offered)
        known = f"There are: {listed}" if listed else "The table is empty; import it first"
        raise BadInput(f"There is no column {text!r}. {known}.")


def columns_of(backend: Backend, view: TableView, table: str) -> Columns:
    """An attribute whose name is taken becomes `user.NAME` or `item.NAME`."""
    tables = TABLES if table == "interactions" else (table,)
    with backend.db.read() as session:
        listed = [(each, column) for each in tables for column in view.of(each).extra_columns(session)]
        roles = {each: _roles(session, view.of(each)) for each in tables}
    if table == "interactions":
        listed.insert(0, (table, VALUE_NAMES[view.dataset.kind]))
    plain = [column for _, column in listed]
    sources = {
        column if each == "interactions" or plain.count(column) == 1 else f"{each[:-1]}.{column}": (each, column)
        for each, column in listed
    }
    headings = {name: roles[each][column] for name, (each, column) in sources.items() if column in roles[each]}
    taken = [*headings.values(), *sources, "user", "item"]
    return Columns(sources, {name: heading for name, heading in headings.items() if taken.count(heading) == 1})


def _roles(session: Session, view: TableView) -> dict[str, str]:
    """Each role's heading, in the latest file that has it."""
    files = select(ImportRow.report).where(view.condition, ImportRow.report.is_not(None)).order_by(ImportRow.shown_at)
    return {
        role: heading for each in session.scalars(files) if each for role, heading in each["layout"]["roles"].items()
    }


def list_columns(backend: Backend, dataset: str) -> dict[str, Columns]:
    """By the table that a classifier is of."""
    with backend.db.read() as session:
        view = TableView.current(find(session, DatasetRow, dataset))
    return {table: columns_of(backend, view, table) for table in TABLES}
