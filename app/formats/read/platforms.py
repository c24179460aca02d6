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
    lists: bool = False
    by_title: bool = False
    date_order: DateOrder | None = None


@cache
def _exports() -> list[Export]:
    return [
        Export(**each) for each in tomllib.loads((files(__package__) / "platforms.toml").read_text("utf-8"))["export"]
    ]


def recognise(names: list[str], table: TableName) -> Export:
    """The export that has these headings, or one of which nothing is known."""
    present = set(map(key, names))
    return next(
        (each for each in _exports() if each.table == table and {*map(key, each.headings)} <= present), Export()
    )
