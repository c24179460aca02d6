"""What a revised edition keeps of an earlier one: its flyers, their order, and each member's group and arm."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from sqlalchemy import select

from app.engine.plan import UNKNOWN, Earlier
from app.engine.types import Ints, Mask
from app.errors import BadInput
from app.formats.money import parse_price
from app.services.campaigns.campaigns import settings_of
from app.services.campaigns.selection import some
from app.services.campaigns.settings import CampaignSettings
from app.services.datasets.snapshot import Snapshot
from app.services.datasets.vocabulary import Vocabulary
from app.services.editions.editions import flyers_of
from app.storage.backend import Backend
from app.storage.bulk import read_in_pages
from app.storage.tables import EditionRow, FlyerRow, members


def check_revisable(edition: EditionRow, settings: CampaignSettings) -> None:
    earlier = settings_of(edition)
    if settings.flyer_size != earlier.flyer_size or settings.groups < edition.summary["groups"]:
        raise BadInput(
            f"Edition {edition.number} has {edition.summary['groups']} flyers of {earlier.flyer_size} items, which the "
            "campaign's settings no longer allow. Set them back, or build a new edition."
        )


def members_in(backend: Backend, edition_id: int | None, snapshot: Snapshot) -> pl.DataFrame:
    """Each of the snapshot's users' `group` and `arm` in that edition, and whether they were an `addressee`."""
    query = select(members.c.customer_key.label("key"), *members.c["group", "arm", "addressee_key"])
    with backend.db.read() as session:
        stored = read_in_pages(session, query.filter_by(edition_id=edition_id), members.c.customer_key)
    users = snapshot.users.table.join(stored, on="key", how="left", maintain_order="left")
    return users.select("group", "arm", addressee=pl.col("arm").is_not_null() & pl.col("addressee_key").is_null())


@dataclass(frozen=True)
class Revision:
    members: pl.DataFrame
    flyers: dict[int, Ints]  # by group, as indices of today's items
    targeted: list[int]
    prices: dict[str, str | None]  # by item: as it was built or locked

    @classmethod
    def of(cls, backend: Backend, edition: EditionRow, snapshot: Snapshot) -> Revision:
        with backend.db.read() as session:
            rows: list[FlyerRow] = list(session.scalars(flyers_of(edition)))
        flyers = {each.group: snapshot.items.indices(each.item_ids) for each in rows}
        prices = {item["item"]: item["attributes"].get("price") for each in rows for item in each.items}
        targeted = [each.group for each in rows if each.arm == "targeted"]
        return cls(members_in(backend, edition.id, snapshot), flyers, targeted, prices)

    def changes(self, items: Vocabulary, flyers: dict[int, Ints], groups: pl.Series) -> Iterator[str]:
        """What must be signed off again. `groups` is per user."""
        places = sum(int((flyer != self.flyers.get(group, UNKNOWN)).sum()) for group, flyer in flyers.items())
        before = self.members["group"]
        counts = {
            "places with another item": places,
            "customers with another flyer": (groups != before).sum(),
            "newly mailed": (groups.is_not_null() & before.is_null()).sum(),
            "no longer mailed": (groups.is_null() & before.is_not_null()).sum(),
        }
        yield f"Changed by this revision: {'; '.join(f'{what}, {count:,}' for what, count in counts.items())}."
        printed = np.unique(list(flyers.values()))
        today = zip(
            items.ids[printed], items.attributes.get("price", items.ids.clear(len(items)))[printed], strict=True
        )
        if repriced := [id for id, price in today if _value(self.prices.get(id, price)) != _value(price)]:
            yield f"Items that now have another price: {some(repriced)}."

    def earlier(self, targeted: Mask) -> Earlier:
        single = next((group for group in self.flyers if group not in self.targeted), None)
        flyers = [self.flyers[group] for group in self.targeted]
        flyers.append(np.full_like(flyers[0], UNKNOWN) if single is None else self.flyers[single])
        indices = self.members["group"].replace_strict(self.targeted, range(len(self.targeted)), default=UNKNOWN)
        return Earlier(np.array(flyers), np.where(targeted, indices.to_numpy(), UNKNOWN).astype(np.int32))

    def in_earlier_order(self, group: int, flyer: Ints) -> Ints:
        """An item that stays keeps its place, and new ones fill the gaps."""
        if group not in self.flyers:
            return flyer
        ordered = self.flyers[group].copy()
        ordered[~np.isin(ordered, flyer)] = flyer[~np.isin(flyer, ordered)]
        return ordered


def _value(price: str | None) -> object:
    return round(found.value, 2) if price and (found := parse_price(price)) else price
