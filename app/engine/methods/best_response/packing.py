"""Nested dataclasses as arrays with dotted names, which can be stored without pickle."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_type_hints

import numpy as np

from app.engine.methods.best_response.features import Signals
from app.engine.methods.best_response.purchases import PurchaseSignals
from app.engine.methods.best_response.ratings import RatingSignals
from app.engine.types import Arrays

T = TypeVar("T")


def pack(value: Any, prefix: str = "") -> Arrays:
    arrays: Arrays = {}
    for field in fields(value):
        part, name = getattr(value, field.name), prefix + field.name
        arrays |= pack(part, f"{name}.") if is_dataclass(part) else {name: np.asarray(part)}
    return arrays


def unpack(kind: type[T], arrays: Arrays, prefix: str = "") -> T:
    def part(name: str, hint: Any) -> Any:
        if name in arrays:
            return arrays[name].item() if hint in (bool, float) else arrays[name]
        if hint is Signals:
            hint = RatingSignals if f"{name}.likes" in arrays else PurchaseSignals
        return unpack(hint, arrays, f"{name}.")

    hints = get_type_hints(kind)
    return kind(*(part(prefix + field.name, hints[field.name]) for field in fields(kind)))  # type: ignore[arg-type]
