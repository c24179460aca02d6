"""What changed from one edition to another."""

import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import func, select

from app.errors import NotFound
from app.services.common.paging import Page, Paging
from app.services.editions.editions import find_edition, flyers_of
from app.services.editions.members import read_members
from app.storage.backend import Backend
from app.storage.cache import cached_one
from app.storage.tables import EditionRow


class Move(BaseModel):
    user: str
    before: int
    after: int


class GroupChange(BaseModel):
    group: int
    added: list[str]
    removed: list[str]


class Comparison(BaseModel):
    edition: int
    against: int
    stayed: int
    joined: int = Field(description="Customers who get a flyer now, and did not before.")
    left: int
    moved: Page[Move]
    groups: list[GroupChange]
    repeats: dict[int, int] = Field(
        description="How many customers would get 0, 1, 2… items a second time.", examples=[{"0": 310, "1": 52}]
    )


def compare(backend: Backend, name: str, number: int, against: int | None, paging: Paging) -> Comparison:
    """`against` is by default the edition before this one."""
    with backend.db.read() as session:
        after = find_edition(session, name, number)
        earlier = select(func.max(EditionRow.number)).filter_by(campaign_id=after.campaign_id)
        against = against or session.scalar(earlier.where(EditionRow.number < number))
        if against is None:
            raise NotFound(f"There is no edition before {number} to compare it with.")
        pair = (find_edition(session, name, against), after)
        old, new = ({flyer.group: flyer.item_ids for flyer in session.scalars(flyers_of(each))} for each in pair)
        then, now = (read_members(session, each).drop_nulls("group") for each in pair)
    groups_then = then.select("key", before="group")
    both = now.select("key", "user", after="group").join(groups_then, on="key", maintain_order="left")
    moved = both.filter(pl.col("before") != pl.col("after"))
    repeats: dict[int, int] = {}
    for was, is_now, people in both.group_by("before", "after").len().iter_rows():
        again = len(set(old[was]) & set(new[is_now]))
        repeats[again] = repeats.get(again, 0) + people
    moves = [Move(**move) for move in moved.slice(paging.offset, paging.limit).iter_rows(named=True)]
    return Comparison(
        edition=number,
        against=against,
        stayed=both.height - moved.height,
        joined=now.height - both.height,
        left=then.height - both.height,
        moved=Page(items=moves, total=moved.height, **dict(paging)),
        groups=[_change(group, old.get(group, []), new.get(group, [])) for group in sorted(old | new)],
        repeats=dict(sorted(repeats.items())),
    )


def cached_comparison(backend: Backend, name: str, number: int, against: int) -> Comparison:
    """It counts the customers who moved, but lists none, so that the cache holds no ids."""
    with backend.db.read() as session:
        space, other = (find_edition(session, name, each).cache_space for each in (number, against))

    def make() -> bytes:
        return compare(backend, name, number, against, Paging(limit=0)).model_dump_json().encode()

    return Comparison.model_validate_json(cached_one(backend.cache, space, f"changes:{other}".encode(), make))


def _change(group: int, old: list[str], new: list[str]) -> GroupChange:
    return GroupChange(group=group, added=[i for i in new if i not in old], removed=[i for i in old if i not in new])
