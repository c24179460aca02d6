"""A form's values, and what is wrong with them."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any, Self

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData, UploadFile

from app.console import words
from app.errors import BadInput, Conflict, NotFound
from app.services.common.fields import BadField, Name

REFUSALS = (ValidationError, BadInput, Conflict, NotFound)  # what the user can mend, so it is shown at the form
WHOLE = ""


@dataclass
class Form:
    """A field is named by the path of its setting, such as `rules.min_run`, so that a fault finds its field."""

    values: FormData = field(default_factory=FormData)
    faults: dict[str, str] = field(default_factory=dict)  # by field, or by set of rows and the row's number
    labels: dict[str, str] = field(default_factory=dict)  # noted as the fields are rendered

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Any]]) -> Self:
        return cls(FormData([(name, as_text(value)) for name, value in pairs]))

    def with_values(self, pairs: Iterable[tuple[str, Any]]) -> Self:
        added = [(name, as_text(value)) for name, value in pairs]
        kept = [pair for pair in self.values.multi_items() if pair[0] not in dict(added)]
        return type(self)(FormData(kept + list(added)), self.faults)

    def text(self, name: str) -> str:
        value = self.values.get(name, "")
        return value if isinstance(value, str) else ""

    def texts(self, name: str) -> list[str]:
        return [value for value in self.values.getlist(name) if isinstance(value, str)]

    def number(self, name: str) -> float | str | None:
        return as_number(self.text(name))

    def listed(self, name: str) -> list[str]:
        return split_list(self.text(name))

    def given(self, *names: str) -> dict[str, str]:
        """Those of these fields that are filled in."""
        return {name: self.text(name).strip() for name in names if self.text(name).strip()}

    def rows(self, name: str) -> list[dict[str, str]]:
        """The fields under a name, such as `rules.limits.most`, are the columns of its rows."""
        columns = {key.removeprefix(f"{name}."): self.texts(key) for key in self._under(name) if key != name}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=False)]

    def filled_rows(self, name: str) -> dict[int, dict[str, str]]:
        """By their numbers among all the rows. A row's test is always chosen, so it fills none."""
        rows = enumerate(self.rows(name))
        return {at: row for at, row in rows if any(cell for column, cell in row.items() if not column.endswith("test"))}

    def _under(self, name: str) -> list[str]:
        return [key for key in self.values if f"{key}.".startswith(f"{name}.")]

    @property
    def file_name(self) -> str:
        upload = self.values.get("file")
        return (upload.filename or "") if isinstance(upload, UploadFile) else ""

    def file(self) -> IO[bytes]:
        upload = self.values.get("file")
        if not isinstance(upload, UploadFile) or not upload.filename:
            raise BadField("file", "Choose a file first.")
        upload.file.seek(0)
        return upload.file

    def name_in(self, field: str) -> str:
        """An id or a name, which must be given."""
        try:
            return TypeAdapter(Name).validate_python(self.text(field).strip())
        except ValidationError as error:
            raise BadField(field, words.advice(error.errors()[0])) from None

    def new_name(self, taken: Iterable[str]) -> str:
        name = self.name_in("name")
        if not name.strip("."):  # a browser would read `..` in an address as a step up
            raise BadField("name", "Give it a name with a letter or digit.")
        if name in taken:
            raise BadField("name", "That name is taken. Choose another.")
        return name

    def refused(self, error: Exception, near: str = WHOLE) -> Self:
        """Note each fault at its field, or else at the first field that it names, or else at `near`."""
        if isinstance(error, ValidationError):
            found = [(".".join(map(str, each["loc"])), words.advice(each)) for each in error.errors()]
        else:
            found = [(error.path, error.reason) if isinstance(error, BadField) else (WHOLE, str(error))]
        for path, message in found:
            places = map(self.place_of, [path, *words.named_settings(message)])
            self.faults.setdefault(next(filter(None, places), near), message)
        return self

    def place_of(self, path: str) -> str:
        """The field or row that is nearest to a setting. `rules.limits.1` is the second row that is filled in."""
        name, *rest = re.split(r"\.(\d+)(?:\.|$)", path, maxsplit=1)
        if rest and (numbers := list(self.filled_rows(name))[int(rest[0]) :]):
            return f"{name}:{numbers[0]}"
        while name and not self._under(name):
            name = name.rpartition(".")[0]
        return name and self._under(name)[0]


def as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def as_number(text: str) -> float | str | None:
    """Text that is no number stays text, for the settings to read or refuse."""
    try:
        return float(text)
    except ValueError:
        return text.strip() or None


def split_list(text: str) -> list[str]:
    """Values parted by commas or lines. One that holds a comma is put in quotes."""
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), skipinitialspace=True))
    except csv.Error:
        raise BadInput("A list has a quotation mark that is never closed, or a value that is too long.") from None
    return [value.strip() for row in rows for value in row if value.strip()]


def split_ids(text: str) -> list[str]:
    """As `split_list`, but also parted as mail programs and spreadsheets do: by semicolons, by tabs, or between e-mail
    addresses by spaces.
    """
    parted = re.sub(r'("[^"]*")|[;\t]', lambda found: found[1] or ",", text)
    ids = []
    for value in split_list(parted):
        ids += value.split() if all("@" in word for word in value.split()) else [value]
    return ids


def join_list(values: Iterable[object]) -> str:
    texts = map(str, values)
    return ", ".join('"' + text.replace('"', '""') + '"' if set(text) & set(',"\r\n') else text for text in texts)
