"""What the reader tells about a file: how it is laid out, and what became of each row."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from app.engine.types import Kind

Form = Literal["text", "xlsx", "parquet", "json", "jsonl"]


class Layout(BaseModel):
    form: Form
    packing: Literal["gzip", "zip"] | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: bool = Field(description="Whether the file names its own columns.")
    columns: list[str] = Field(description="Every column found, in the file's order.")
    roles: dict[str, str] = Field(description="The column that plays each role.")
    extras: list[str] = Field(description="The attributes kept beside the roles, by the names they are stored under.")
    notes: list[str] = Field([], description="What else was decided about the file.")


class Tally(BaseModel):
    """`rows` = rows yielded + the sum of `skipped`. The header is not a row."""

    rows: int = 0
    skipped: dict[str, int] = Field({}, description="How many rows were left out, by reason.")
    examples: dict[str, list[int]] = Field({}, description="The first line numbers for each reason.")


class Preview(BaseModel):
    kind: Kind | None
    layout: Layout
    rows: list[dict[str, Any]] = Field(description="The first rows, as they would be stored.")
    tally: Tally = Field(description="What became of the rows at the start of the file.")
