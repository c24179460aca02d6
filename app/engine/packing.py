"""Store nested dataclasses as arrays with dotted names, which load without pickle."""

from dataclasses import fields, is_dataclass
from typing import Any, Self, get_args, get_type_hints

import numpy as np

from app.engine.types import Arrays

# Fields that earlier releases stored under another name.
RENAMED = {"chances": "model", "signals": "features", "tastes": "embeddings", "ledger": "histories"}


class Packable:
    """A dataclass whose fields are arrays, numbers or other such dataclasses."""

    def arrays(self) -> Arrays:
        return _pack(self, "")

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return _unpack(cls, with_current_names(arrays), "")


def with_current_names(arrays: Arrays) -> Arrays:
    return {".".join(RENAMED.get(part, part) for part in name.split(".")): arrays[name] for name in arrays}


def _pack(value: Any, prefix: str) -> Arrays:
    arrays: Arrays = {}
    for field in fields(value):
        part, name = getattr(value, field.name), prefix + field.name
        arrays |= _pack(part, f"{name}.") if is_dataclass(part) else {name: np.asarray(part)}
    return arrays


def _unpack(hint: Any, arrays: Arrays, prefix: str) -> Any:
    if (name := prefix.removesuffix(".")) in arrays:
        return arrays[name].item() if hint in (bool, float) else arrays[name]
    if options := get_args(hint):  # a union of dataclasses: the stored one is the one whose last field is present
        hint = next(option for option in options if prefix + fields(option)[-1].name in arrays)
    hints = get_type_hints(hint)
    return hint(*(_unpack(hints[field.name], arrays, f"{prefix}{field.name}.") for field in fields(hint)))
