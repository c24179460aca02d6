"""What changed from one edition to another."""

import polars as pl
from pydantic import BaseModel, Field
from sqlalchemy import func, select

from app.errors import NotFound
from app.services.common.records import Page, Paging, find
from app.services.editions.editions import find_edition, flyers_of
from app.services.printing.exports import read_members
from app.storage.backend import Backend
from app.storage.tables import campaigns, editions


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
    with backend.db.read() as connection:
        campaign = find(connection, campaigns, name)
        after = find_edition(connection, campaign, number)
        earlier = select(func.max(editions.c.number)).where(
            editions.c.campaign_id == campaign.id, editions.c.number < number
        )
        against = against or connection.scalar(earlier)
        if against is None:
            raise NotFound(f"There is no edition before {number} to compare it with.")
        pair = (find_edition(connection, campaign, against), after)
        old, new = (
            {row.label: [entry["item"] for entry in row.entries] for row in connection.execute(flyers_of(each))}
            for each in pair
        )
        then, now = (read_members(connection, each).drop_nulls("group") for each in pair)
    both = now.select("id", "user", after="group").join(
        then.select("id", before="group"), on="id", maintain_order="left"
    )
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


def _change(group: int, old: list[str], new: list[str]) -> GroupChange:
    return GroupChange(group=group, added=[i for i in new if i not in old], removed=[i for i in old if i not in new])
