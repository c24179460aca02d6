"""Create, read and delete campaigns."""

from collections.abc import Collection
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, Select, select, update

from app.engine.methods.registry import METHODS
from app.errors import BadInput, Conflict
from app.services.campaigns.selection import some
from app.services.campaigns.settings import CampaignSettings
from app.services.common.records import Page, Paging, find, find_locked, page_of, rewrite
from app.services.datasets.ids import digest
from app.services.datasets.rows import View
from app.services.editions.editions import editions_of, revise
from app.services.jobs import subjects as recipes
from app.services.jobs.jobs import Job
from app.storage.backend import Backend
from app.storage.database import Record
from app.storage.tables import campaigns, editions


class Campaign(CampaignSettings):
    name: str = Field(examples=["spring"])
    live_edition: int | None
    next_run_at: datetime | None


def require_method(method: str, dataset: Record) -> None:
    if dataset.kind not in METHODS[method].kinds:
        usable = ", ".join(name for name, entry in METHODS.items() if dataset.kind in entry.kinds)
        raise BadInput(f"{method} predicts ratings, but dataset {dataset.name!r} holds {dataset.kind}. Use {usable}.")


def _require_columns(named: list[str], present: list[str]) -> None:
    """Unless the customers are still to be imported."""
    if present and (absent := [name for name in named if name not in present]):
        raise BadInput(f"customer_attributes names {absent[0]!r}, but the customers have only {some(present)}.")


def put_campaign(backend: Backend, name: str, settings: CampaignSettings) -> Campaign:
    with backend.db.write() as connection:
        dataset = recipes.dataset_named(connection, settings.dataset)
        require_method(settings.method, dataset)
        _require_columns(
            settings.customer_attributes, View(dataset, dataset.revision, "users").extra_columns(connection)
        )
        campaign = recipes.save(connection, campaigns, name, dataset, settings.model_dump(mode="json"))
        revise(backend, connection, editions.c.campaign_id == campaign.id)  # `item_attributes` applies at once
    return get_campaign(backend, name)


def queue_edition(backend: Backend, name: str) -> Job:
    return recipes.queue_run(backend, campaigns, name)


def _campaigns() -> Select[*tuple[object, ...]]:
    return select(campaigns, editions.c.number).outerjoin(editions, editions.c.id == campaigns.c.live_edition_id)


def _show(row: Record) -> Campaign:
    return Campaign(**row.settings, name=row.name, live_edition=row.number, next_run_at=row.next_run_at)


def get_campaign(backend: Backend, name: str) -> Campaign:
    with backend.db.read() as connection:
        return _show(
            connection.execute(_campaigns().where(campaigns.c.id == find(connection, campaigns, name).id)).one()
        )


def list_campaigns(backend: Backend, paging: Paging) -> Page[Campaign]:
    with backend.db.read() as connection:
        return page_of(connection, _campaigns().order_by(campaigns.c.name), paging, _show)


def delete_campaign(backend: Backend, name: str) -> None:
    with backend.db.write() as connection:
        campaign = find_locked(connection, campaigns, name)
        ours = editions.c.campaign_id == campaign.id
        if locked := connection.scalar(select(editions.c.number).where(ours, editions.c.locked)):
            raise Conflict(f"Edition {locked} is locked. Unlock it first.")
        connection.execute(update(editions).where(ours).values(number=None))  # the sweep removes them
        recipes.remove(connection, campaigns, campaign, ("edition", "backtest"))


def forget_in_rules(connection: Connection, dataset: Record, digests: Collection[bytes]) -> None:
    """Take erased customers' ids out of the rules of campaigns, and of the copies that editions keep."""
    without = partial(without_customers, dataset=dataset, digests=set(digests))
    rewrite(connection, campaigns.c.settings, campaigns.c.dataset_id == dataset.id, without)
    rewrite(connection, editions.c.settings, editions_of(dataset), without)


def without_customers(settings: dict[str, Any], dataset: Record, digests: set[bytes]) -> dict[str, Any]:
    def without(rule: dict[str, Any], *lists: str) -> dict[str, Any]:
        return rule | {
            name: rule[name] and [id for id in rule[name] if digest(dataset, id) not in digests] for name in lists
        }

    chosen = without(settings["rules"]["customers"], "only", "exclude")
    # An e-mail address can be both the id and an attribute. A plain number may be any value, so it stays.
    chosen["where"] = [
        without(condition, *(name for name in ("one_of", "none_of") if "@" in "".join(condition[name] or [])))
        for condition in chosen["where"]
    ]
    return settings | {"rules": settings["rules"] | {"customers": chosen}}
