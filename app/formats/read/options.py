"""The options for reading a file, and the limits on any file. Quick to import."""

import codecs
import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from app.errors import BadInput

MAX_UPLOAD_BYTES = 4 * 2**30
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_WORKBOOK_BYTES = 512 * 2**20  # unpacked; like a JSON document, a sheet is held in memory whole
MAX_SHEET_CELLS = 50_000_000
MAX_JSON_FILE_BYTES = 128 * 2**20
MAX_COLUMNS = 1_000
MAX_WIDE_COLUMNS = 20_000
MAX_FIELD_LENGTH = 100_000
MAX_ID_LENGTH = 255
MAX_ROW_BYTES = 4 * 2**20

TableName = Literal["interactions", "items", "users", "offers"]
Role = Literal[
    "user",
    "item",
    "rating",
    "quantity",
    "timestamp",
    "order",
    "status",
    "title",
    "price",
    "amount",
    "sale_price",
    "was_price",
    "category",
    "image",
    "parent",
    "starts",
    "ends",
]
RECEIPT_COLUMNS: tuple[Role, ...] = ("order", "title", "price", "amount")  # a line has these as typed columns
MONEY: tuple[Role, ...] = ("price", "amount")
FOR_GOOD, FOR_NOW = 1, 2  # the values of a line's `cancelled`: an order that only failed may yet be paid
Scale = tuple[float, float]  # the lowest and highest rating allowed
DateOrder = Literal["day-first", "month-first", "year-first"]
DecimalMark = Literal[".", ","]

_SPELLED_OUT = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " ", "point": "."}


class Ambiguous(BadInput):
    """The file can be read in several ways. Setting the option `field` to one of `choices` settles it."""

    title = "The file can be read in more than one way"

    def __init__(self, problem: str, field: str, choices: list[str]) -> None:
        super().__init__(f"{problem} Set `{field}` to " + " or ".join(f"`{choice}`" for choice in choices) + ".")
        self.field = field
        self.choices = choices


class ReadOptions(BaseModel):
    """How to read a file. Every field also takes one plain string, as forms and command lines give."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    table: TableName = Field("interactions", description="What the file holds: interactions, items, users or offers.")
    columns: dict[Role, str] = Field(
        {},
        description="Which column plays which role, such as `user=CustomerID,item=StockCode`. "
        "An empty name, as in `timestamp=`, leaves the role unfilled.",
    )
    names: list[str] = Field([], description="Column names for a file with no header, such as `item,title,year`.")
    header_rows: int | None = Field(None, ge=0, le=10, description="How many lines the header takes; 0 for none.")
    separator: str | None = Field(
        None, min_length=1, max_length=4, description="What parts the cells: comma, semicolon, tab, bar, space, `::`."
    )
    encoding: str | None = Field(None, description="The code page, if not UTF-8, UTF-16 or Windows-1252: `cp1250`.")
    sheet: str | None = Field(None, description="The sheet of a workbook, or the file in a zip archive.")
    date_order: DateOrder | None = Field(None, description="How to read 01/02/03: day-first, month-first, year-first.")
    decimal: DecimalMark | None = Field(None, description="The decimal mark, `.` or `,`, which settles 1,234.")
    wide: bool = Field(False, description="The file has a row per user and a column per item.")
    not_rated: str | None = Field(None, description="The marker for a missing rating or quantity, such as `99`.")
    statuses: dict[str, Literal["count", "skip"]] = Field(
        {}, description="Whether lines with these statuses or events are purchases: `picked=count,quote=skip`."
    )
    new_ids: bool = Field(False, description="Take a table of items or users whose ids match few of the dataset's.")
    skip_unreadable: bool = Field(False, description="Skip and count unreadable rows instead of stopping.")

    @field_validator("columns", "statuses", mode="before")
    @classmethod
    def _pairs(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value.lstrip().startswith("{"):
            return json.loads(value)
        pairs = [pair.partition("=") for pair in value.split(",") if pair.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise ValueError("write pairs such as user=CustomerID,item=StockCode or picked=count, or a JSON object")
        return {role.strip().lower(): column.strip() for role, _, column in pairs}

    @field_validator("names", mode="before")
    @classmethod
    def _list(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value.lstrip().startswith("["):
            return json.loads(value)
        return [name.strip() for name in value.split(",")] if value.strip() else []

    @field_validator(
        "header_rows", "separator", "encoding", "sheet", "date_order", "decimal", "not_rated", mode="before"
    )
    @classmethod
    def _empty_is_unset(cls, value: Any) -> Any:
        return None if value == "" else value

    @field_validator("separator", "decimal", mode="before")
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        return _SPELLED_OUT.get(value.lower(), value) if isinstance(value, str) else value

    @field_validator("separator")
    @classmethod
    def _usable_separator(cls, value: str | None) -> str | None:
        if value and set(value) & set('"\r\n\0'):
            raise ValueError("a separator cannot hold a quote or a line end")
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        if value is None:
            return None
        try:
            "".encode(value)
        except LookupError:
            raise ValueError(f"{value!r} is not a known encoding; examples are utf-8, cp1250 and shift_jis") from None
        return codecs.lookup(value).name
