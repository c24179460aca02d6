"""Recognises a platform's export by its headings. `platforms.toml` holds what is known of each."""

import tomllib
from functools import cache
from importlib.resources import files

from pydantic import BaseModel

from app.formats.read.headings import key
from app.formats.read.options import DateOrder, Role, TableName


class Export(BaseModel, extra="forbid", frozen=True):
    name: str | None = None
    table: TableName | None = None
    headings: list[str] = []
    roles: dict[Role, list[str]] = {}
    guest: list[str] = []
    variant: list[str] = []
    plain: list[str] = []
    shared: list[str] = []
    children: str = ""
    skip: dict[str, str] = {}
    cancelled: list[str] = []
    unlimited: list[dict[str, list[str]]] = []
    lists: list[str] = []
    levels: str = r"\s>\s|\b>\b"
    complete: bool = False
    by_title: bool = False
    date_order: DateOrder | None = None


class _Platforms(BaseModel, extra="forbid"):
    export: list[Export]
    zones: dict[str, str]


@cache
def _platforms() -> _Platforms:
    return _Platforms(**tomllib.loads((files(__package__) / "platforms.toml").read_text("utf-8")))


def zone_names() -> dict[str, str]:
    return _platforms().zones


def is_complete(name: str) -> bool:
    return any(each.complete for each in _platforms().export if each.name == name)


def recognise(names: list[str], table: TableName) -> Export:
    """The export that has these headings, or one of which nothing is known."""
    present = set(map(key, names))
    return next(
        (each for each in _platforms().export if each.table == table and {*map(key, each.headings)} <= present),
        Export(),
    )
