"""The reader's report on a file: its layout, and what happened to each row."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from app.engine.types import Kind
from app.formats.read.options import DateOrder, DecimalMark

EXAMPLES = 5

Form = Literal["text", "xlsx", "parquet", "json", "jsonl"]
Packing = Literal["gzip", "zip"]


class Layout(BaseModel):
    form: Form
    packing: Packing | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: bool = Field(description="Whether the file names its own columns.")
    export: str | None = Field(None, description="The platform's export that it was recognised as.")
    columns: list[str] = Field(description="Every column found, in the file's order.")
    roles: dict[str, str] = Field(description="The column that plays each role.")
    extras: list[str] = Field(description="The attributes kept beside the roles, by the names they are stored under.")
    date_order: DateOrder | None = Field(None, description="Set once a date such as 01/02/2024 has been read.")
    decimal: DecimalMark | None = Field(None, description="Set once a number has depended on it.")
    currency: str | None = Field(None, description="The currency that the file names, by a code or a sign.")
    local_times: bool = Field(
        False, description="Whether it has times with no offset, which are in the dataset's zone."
    )
    time_zone: str | None = Field(None, description="The first zone that the file names in a column.")
    notes: list[str] = Field([], description="What else was decided about the file.")


class Tally(BaseModel):
    """`rows` = rows yielded + the sum of `skipped`. The header is not a row."""

    rows: int = 0
    skipped: dict[str, int] = Field({}, description="How many rows were left out, by reason.")
    examples: dict[str, list[int]] = Field({}, description="The first line numbers for each reason.")

    def skip(self, reason: str, count: int, lines: list[int]) -> None:
        self.skipped[reason] = self.skipped.get(reason, 0) + count
        self.examples[reason] = sorted({*self.examples.get(reason, []), *lines})[:EXAMPLES]


class Preview(BaseModel):
    kind: Kind | None
    layout: Layout
    rows: list[dict[str, Any]] = Field(description="The first rows, as they would be stored.")
    tally: Tally = Field(description="What became of the rows at the start of the file.")
