"""A form's values, and what is wrong with them."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any, Self

from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData, UploadFile

from app.errors import BadInput, Conflict, NotFound
from app.services.common.fields import Name, describe_faults

REFUSALS = (ValidationError, BadInput, Conflict, NotFound)  # what the user can mend, so it is shown at the form
WHOLE = ""


@dataclass
class Form:
    """A field is named by the path of its setting, such as `rules.min_run`, so that a fault finds its field."""

    values: FormData = field(default_factory=FormData)
    faults: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, Any]]) -> Self:
        return cls(FormData([(name, as_text(value)) for name, value in pairs]))

    def text(self, name: str) -> str:
        value = self.values.get(name, "")
        return value if isinstance(value, str) else ""

    def texts(self, name: str) -> list[str]:
        return [value for value in self.values.getlist(name) if isinstance(value, str)]

    def number(self, name: str) -> float | str | None:
        return as_number(self.text(name))

    def listed(self, name: str) -> list[str]:
        return split_list(self.text(name))

    def rows(self, name: str, *columns: str) -> list[tuple[str, ...]]:
        return list(zip(*(self.texts(f"{name}.{column}") for column in columns), strict=False))

    def file(self) -> IO[bytes]:
        upload = self.values.get("file")
        if not isinstance(upload, UploadFile) or not upload.filename:
            raise BadInput("Choose a file first.")
        return upload.file

    def new_name(self, taken: Iterable[str]) -> str:
        name = self.text("name").strip()
        if not name.strip("."):  # a browser would read `..` in an address as a step up
            raise FieldFault("name", "Give it a name.")
        if name in taken:
            raise FieldFault("name", "That name is taken. Choose another.")
        try:
            return TypeAdapter(Name).validate_python(name)
        except ValidationError as error:
            raise FieldFault("name", error.errors()[0]["msg"]) from None

    def refused(self, error: Exception) -> Self:
        if not isinstance(error, ValidationError):
            self.faults[error.name if isinstance(error, FieldFault) else WHOLE] = str(error)
            return self
        for fault in error.errors():
            owner = self._owner(fault["loc"])
            named = fault["loc"] and owner == WHOLE
            message = describe_faults([fault]) if named else fault["msg"].removeprefix("Value error, ")
            self.faults.setdefault(owner, message[:1].upper() + message[1:])
        return self

    def _owner(self, path: tuple[int | str, ...]) -> str:
        """The field, or the set of fields, that is nearest to a setting."""
        for length in range(len(path), 0, -1):
            name = ".".join(map(str, path[:length]))
            if any(f"{key}.".startswith(f"{name}.") for key in self.values):
                return name
        return WHOLE


class FieldFault(BadInput):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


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


def join_list(values: Iterable[object]) -> str:
    texts = map(str, values)
    return ", ".join('"' + text.replace('"', '""') + '"' if set(text) & set(',"\r\n') else text for text in texts)
