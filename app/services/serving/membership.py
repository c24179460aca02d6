"""Which flyer a customer gets in a given edition, live or not."""

from typing import NamedTuple

from app.errors import NotFound
from app.services.datasets.ids import digest
from app.services.editions.editions import find_edition
from app.services.serving.lookups import REFUSALS, UserFlyer, match_flyer, memberships, placement_of
from app.storage.backend import Backend


class Found(NamedTuple):
    group: int
    fallback: bool
    matched: bool


def find_group(backend: Backend, name: str, number: int, user: str) -> Found:
    """Only the live edition answers for customers whom it was built without."""
    with backend.db.read() as session:
        edition = find_edition(session, name, number)
        known = memberships(session, edition, [digest(edition.campaign.dataset, user)])
    if edition.id == edition.campaign.live_edition_id:
        flyer = UserFlyer.model_validate_json(match_flyer(backend, name, user, []))
        return Found(flyer.group, flyer.fallback, flyer.matched)
    if known and (placement := placement_of(known[0])) in REFUSALS:
        raise NotFound(REFUSALS[placement])
    if not known or known[0].group is None:
        raise NotFound(f"Edition {number} was built without this customer. Check the id, or look in the live edition.")
    return Found(known[0].group, bool(known[0].fallback), False)
