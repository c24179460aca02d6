"""Field types that several requests share."""

from datetime import date
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from app.errors import BadInput
from app.formats.read.options import MAX_ID_LENGTH

MAX_FAULTS = 5
NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store it


def _whole_number_as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH, pattern=NO_NUL)]
Id = Annotated[Name, BeforeValidator(_whole_number_as_text, json_schema_input_type=Name | int)]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e15, le=1e15, strict=True)]
Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
Day = Annotated[date, Field(ge=date(1900, 1, 1), le=date(2199, 12, 31))]
Seed = Annotated[int, Field(ge=0, le=2**31 - 1, description="The same data, settings and seed give the same result.")]


class Strict(BaseModel):
    """Refuses unknown fields, so that a misspelt setting is not silently ignored."""

    model_config = ConfigDict(extra="forbid")


class BadField(BadInput):
    """A fault in one setting, whose path is like `rules.limits.0`."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason


def describe_faults(faults: Any) -> str:
    """Pydantic's errors as one sentence. The values are left out, since they may be huge, or not valid JSON."""
    listed = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}" for fault in faults]
    more = f"; and {len(listed) - MAX_FAULTS:,} more" if len(listed) > MAX_FAULTS else ""
    return "; ".join(listed[:MAX_FAULTS]) + more
