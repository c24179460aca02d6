"""Which flyer a customer gets. This is the busiest path, so one call answers many requests."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl
from cachetools import LRUCache
from cachetools import cached as remembered
from pydantic import Field
from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.errors import FlyerkitError, NotFound
from app.services.campaigns.campaigns import settings_of
from app.services.common.rows import by_id, missing
from app.services.datasets.ids import digest, find_customer, literal_digest
from app.services.datasets.posts import BasketLine, values_of
from app.services.editions.editions import no_edition_yet
from app.services.editions.exclusions import left_off, may_be_outdated
from app.services.editions.flyers import Flyer, find_flyer, show_flyer
from app.services.editions.households import new_residents
from app.services.serving.new_users import allowed_flyers, best_group, id_filter, meets_conditions
from app.storage.backend import Backend
from app.storage.cache import cached, cached_one
from app.storage.tables import CampaignRow, CustomerRow, EditionRow, FlyerRow, members

# A placement is b"<how>:<group>" for a customer who gets a flyer, or else one of these.
REFUSALS = {
    b"suppressed": "This customer is on the suppression list, and gets no flyer.",
    b"no-flyer": "This customer is held out to measure the mailing's effect, and gets no flyer.",
    b"left-out": "The campaign's rules leave this customer out of the mailing.",
}
REFUSAL_TO_READERS = "This customer gets no flyer."
NEW_USER = b"new"  # the customer has rows but is not in the edition, so `match_flyer` must place them

_campaigns, _editions, _customers = (each.__table__.c for each in (CampaignRow, EditionRow, CustomerRow))
_REVISIONS = (
    select(_editions.id, _editions.uid, _editions.revision, _campaigns.revision)
    .outerjoin_from(CampaignRow.__table__, EditionRow.__table__, _editions.id == _campaigns.live_edition_id)
    .where(_campaigns.name == bindparam("name"))
)
_CUSTOMERS = (
    select(*_customers["key", "digest", "suppressed_at"], *members.c["user_index", "group", "arm", "fallback"])
    .outerjoin(members, (members.c.edition_id == bindparam("edition")) & (members.c.customer_key == _customers.key))
    .where(_customers.dataset_id == bindparam("dataset"), _customers.digest.in_(bindparam("digests", expanding=True)))
)


class UserFlyer(Flyer):
    fallback: bool = Field(
        description="Nothing is known of this customer, so this is the best flyer for an unknown one."
    )
    matched: bool = Field(description="The customer is newer than the edition, and was matched to one of its flyers.")


class Lookup(NamedTuple):
    campaign: str
    user: str
    admin: bool = True


class Membership(NamedTuple):
    key: int
    digest: bytes
    suppressed_at: int | None
    user_index: int | None  # None for a customer who is not in the edition
    group: int | None
    arm: str | None
    fallback: bool | None


def memberships(session: Session, edition: EditionRow, digests: Sequence[bytes]) -> list[Membership]:
    """One for each of these customers that the dataset knows."""
    values = {"edition": edition.id, "dataset": edition.campaign.dataset_id, "digests": digests}
    return [Membership(*row) for row in session.connection().execute(_CUSTOMERS, values)]


class _LiveEdition:
    """What lookups need of one revision of an edition and its campaign. It is kept in memory."""

    def __init__(self, backend: Backend, session: Session, edition: EditionRow) -> None:
        self.edition, self.dataset = edition, edition.campaign.dataset
        self.may_be_outdated = may_be_outdated(session, edition)
        self.is_allowed = id_filter(settings_of(edition).rules.customers)
        self.fallback = _fallback(allowed_flyers(backend, session, edition, None))
        self.answers: dict[bytes, bytes] = {}  # by placement


def _fallback(allowed: list[FlyerRow]) -> bytes:
    return b"fallback:%d" % allowed[0].group if allowed else b"left-out"


@remembered(LRUCache(32), key=lambda backend, session, revisions: (backend, revisions), lock=threading.Lock())
def _load_live(backend: Backend, session: Session, revisions: tuple[Any, ...]) -> _LiveEdition:
    return _LiveEdition(backend, session, by_id(session, EditionRow, revisions[0]))


class LookupSession:
    """Answers from the edition that was live when it began."""

    def __init__(self, backend: Backend, session: Session, name: str) -> None:
        # PostgreSQL rejects a NUL, which would fail the other requests of the batch too.
        revisions = None if "\0" in name else session.connection().execute(_REVISIONS, {"name": name}).first()
        if revisions is None:
            raise missing(CampaignRow, name)
        if revisions[0] is None:
            raise no_edition_yet(name)
        self._backend, self._session, self.live = backend, session, _load_live(backend, session, tuple(revisions))

    def place(self, users: list[str]) -> dict[str, bytes]:
        digests = {user: digest(self.live.dataset, user) for user in users}
        known = cached(self._backend.cache, self.live.edition.cache_space, list(digests.values()), self._read)
        return {user: self._with_rules(user, each, known.get(each)) for user, each in digests.items()}

    def _read(self, digests: list[bytes]) -> dict[bytes, bytes]:
        found = memberships(self._session, self.live.edition, digests)
        placements = {each.digest: placement_of(each) for each in found}
        if self.live.may_be_outdated:
            rows = pl.DataFrame(
                [(each.key, each.group, None) for each in found],
                dict.fromkeys(("key", "group", "addressee_key"), pl.Int32),
                orient="row",
            )
            keys = set(left_off(self._backend, self._session, self.live.edition, rows))
            placements |= {
                each.digest: b"left-out" for each in found if each.key in keys and each.suppressed_at is None
            }
        return placements

    def _with_rules(self, user: str, user_digest: bytes, placement: bytes | None) -> bytes:
        if placement is None and (literal := literal_digest(self.live.dataset, user)) != user_digest:
            placement = self._read([literal]).get(literal)
        if placement in (None, NEW_USER) and not self.live.is_allowed(user):
            return b"left-out"
        return placement or self.live.fallback

    def answer(self, placement: bytes, admin: bool) -> bytes | NotFound:
        if placement in REFUSALS:
            return NotFound(REFUSALS[placement] if admin else REFUSAL_TO_READERS)
        if placement not in self.live.answers:
            (how, _, group), edition = placement.partition(b":"), self.live.edition
            flyer = show_flyer(self._backend, self._session, edition, find_flyer(self._session, edition, int(group)))
            answer = UserFlyer(**dict(flyer), fallback=how == b"fallback", matched=how == b"matched")
            self.live.answers[placement] = answer.model_dump_json().encode()
        return self.live.answers[placement]


def placement_of(customer: Membership) -> bytes:
    if customer.suppressed_at is not None:
        return b"suppressed"
    if customer.user_index is None or (customer.arm is None and customer.fallback):
        return NEW_USER
    if customer.group is None:
        return b"no-flyer" if customer.arm else b"left-out"
    return b"%s:%d" % (b"fallback" if customer.fallback else b"member", customer.group)


def user_flyers(backend: Backend, session: Session, lookups: list[Lookup]) -> dict[Lookup, bytes | FlyerkitError]:
    """A UserFlyer as JSON for each lookup, or why there is none. New users are left out: see `match_flyer`."""
    by_campaign = defaultdict(list)
    for lookup in lookups:
        by_campaign[lookup.campaign].append(lookup)
    outcomes: dict[Lookup, bytes | FlyerkitError] = {}
    for name, some in by_campaign.items():
        try:
            finder = LookupSession(backend, session, name)
            placed = finder.place([each.user for each in some])
            known = [each for each in some if placed[each.user] != NEW_USER]
            outcomes |= {each: finder.answer(placed[each.user], each.admin) for each in known}
        except FlyerkitError as error:
            outcomes |= dict.fromkeys(some, error)
    return outcomes


def match_flyer(
    backend: Backend, name: str, user: str | None, basket: list[BasketLine], *, admin: bool = True
) -> bytes:
    """The customer's flyer if the edition has them, or else the best one for their history and basket."""
    with backend.db.read() as session:
        finder = LookupSession(backend, session, name)
        edition = by_id(session, EditionRow, finder.live.edition.id)  # with the dataset's present revision
        dataset = edition.campaign.dataset
        values = pl.Series(values_of(dataset, basket), dtype=pl.Float64)
        lines = pl.DataFrame({"id": pl.Series([line.item for line in basket], dtype=pl.String), "value": values})
        customer = None if user is None else find_customer(session, dataset, user)
        placement = finder.live.fallback if user is None else finder.place([user])[user]

        def match() -> bytes:
            if customer and not meets_conditions(backend, edition, customer):
                return b"left-out"
            flyers = allowed_flyers(backend, session, edition, customer)
            home = new_residents(backend, session, edition).filter(key=customer.key if customer else 0)
            for shared in home["group"]:
                if shared is None or shared in (each.group for each in flyers):
                    return b"no-flyer" if shared is None else b"member:%d" % shared
            group = best_group(backend, session, edition, customer, lines, flyers) if flyers else None
            return _fallback(flyers) if group is None else b"matched:%d" % group

        if customer and placement == NEW_USER and not basket:
            key = b"%s:%d" % (customer.digest, dataset.revision)
            placement = cached_one(backend.cache, edition.cache_space, key, match)
        elif placement == NEW_USER or (customer is None and placement not in REFUSALS):
            placement = match()
        answer = finder.answer(placement, admin)
    if isinstance(answer, NotFound):
        raise answer
    return answer
