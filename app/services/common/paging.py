"""Lists that are answered a page at a time."""

from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session


class Page[T](BaseModel):
    items: list[T]
    total: int
    offset: int
    limit: int


class Paging(BaseModel):
    offset: int = 0
    limit: int = 100

    def of_query[T](self, session: Session, query: Select[Any], show: Callable[[Any], T]) -> Page[T]:
        total = session.execute(select(func.count()).select_from(query.order_by(None).subquery())).scalar_one()
        rows = session.scalars(query.offset(self.offset).limit(self.limit)).all()
        return Page(items=[show(row) for row in rows], total=total, **dict(self))

    def of_list[T](self, items: Sequence[T]) -> Page[T]:
        return Page(items=list(items[self.offset : self.offset + self.limit]), total=len(items), **dict(self))
