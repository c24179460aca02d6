"""Try a campaign's rules on a sample of its data: how many they leave, and which of them would stop a build."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from app.engine.types import Mask
from app.errors import BadInput
from app.services.campaigns.audience import choose_audience
from app.services.campaigns.mailing import for_mailing
from app.services.campaigns.near_misses import check_ids, check_selection, items_with
from app.services.campaigns.rules import barring_quotas
from app.services.campaigns.selection import numbers_in, require_attribute, selected, some
from app.services.campaigns.settings import CampaignSettings, Condition, Dates, Selection
from app.services.campaigns.ties import stock_of
from app.services.datasets.sample import Sample
from app.storage.backend import Backend


class Trial:
    """`counts` and `faults` are by the path of a setting. What a sample cannot prove is left to the build."""

    def __init__(self, backend: Backend, sample: Sample, settings: CampaignSettings) -> None:
        self.sample, self._settings, self._rules = sample, settings, settings.rules
        self._snapshot = for_mailing(
            backend, sample.view, sample.snapshot, settings, settings.dates or Dates()
        ).snapshot
        self._tables = {"items": self._snapshot.items, "customers": self._snapshot.users}
        items = len(sample.all_items) - len(self._snapshot.non_merchandise)
        self._totals = {"items": items, "customers": len(self._snapshot.users) / sample.share}
        self.totals = {noun: self._rounded(total) for noun, total in self._totals.items()}
        self.counts: dict[str, int] = {}
        self.faults: dict[str, str] = {}
        self.titles: dict[str, list[str]] = {}  # of the items that a setting names
        self.pieces: int | None = None  # known only from the whole dataset
        self._try_conditions()
        self._try_ids()
        self._try_attributes()
        self._try_items()
        self._try_customers()

    @contextmanager
    def _trying(self, path: str) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            if str(error) not in self.faults.values():
                self.faults.setdefault(path, str(error))

    def _rounded(self, count: float) -> int:
        return round(count if self.sample.is_whole else float(f"{count:.2g}"))

    def _count(self, path: str, noun: str, passing: Mask) -> None:
        self.counts[path] = self._rounded(passing.sum() / max(1, len(passing)) * self._totals[noun])

    def _try_conditions(self) -> None:
        def attempt(path: str, noun: str, conditions: list[Condition], counted_as: str) -> None:
            with self._trying(path):
                if self.sample.is_whole or noun == "items":
                    list(check_selection(self._tables[noun], Selection(where=conditions), noun))
                self._count(counted_as, noun, selected(self._tables[noun], Selection(where=conditions), noun))

        for noun in self._tables:
            for at, condition in enumerate(getattr(self._rules, noun).where):
                attempt(path := f"rules.{noun}.where.{at}", noun, [condition], path)
            for at, never in enumerate(self._rules.never):
                attempt(path := f"rules.never.{at}", noun, getattr(never, noun), f"{path}.{noun}")

    def _try_ids(self) -> None:
        items, rules = self.sample.all_items, self._rules
        required = {"rules.pinned": rules.pinned}
        required |= {f"rules.reach.{at}": [each.item] for at, each in enumerate(rules.reach)}
        optional = {"rules.items.exclude": rules.items.exclude, "rules.merchandise": rules.merchandise}
        for path, ids in (required | optional).items():
            self.titles[path] = [self.sample.titles[id] for id in ids if id in self.sample.titles]
            with self._trying(path):
                list(check_ids(items, ids, "This", "items"))
                if path in required and (unknown := [id for id in ids if not len(items.find([id]))]):
                    raise BadInput(f"No one item is called {some(unknown, 5)}. Give its id, or import it first.")

    def _try_attributes(self) -> None:
        items, users, rules = self._snapshot.items, self._snapshot.users, self._rules
        for at, limit in enumerate(rules.limits):
            self._try_value(f"rules.limits.{at}", limit.attribute, limit.value, limit.least)
        for at, section in enumerate(rules.sections):
            self._try_value(f"rules.sections.{at}", section.attribute, section.value, section.count)
        for path, names in {"rules.household": rules.household, "rules.not_about_post": rules.not_about_post}.items():
            with self._trying(path):
                for name in sorted(names):
                    require_attribute(users, name, "customers")
        if rules.hit_weight:
            with self._trying("rules.hit_weight"):
                numbers_in(items, rules.hit_weight, "items")
        if rules.stocked:
            with self._trying("rules.stocked"):
                stock_of(users, items, rules.stocked)

    def _try_value(self, path: str, attribute: str, value: str | None, least: int) -> None:
        with self._trying(path):
            require_attribute(self._snapshot.items, attribute, "items")
            if value is not None:
                self.counts[path] = count = len(items_with(self._snapshot.items, attribute, value))
                if count < least:
                    raise BadInput(f"This asks for {least} such items, and there are only {count}. Ask for fewer.")

    def _try_items(self) -> None:
        items, size = self._snapshot.items, self._settings.flyer_size
        allowed, pinned = np.ones(len(items), bool), items.find(self._rules.pinned)
        with self._trying("rules.items"):
            # Which offers count depends on the days of each build.
            for quota in barring_quotas(items, self._rules.model_copy(update={"offers_only": False})):
                allowed[quota.items] = False
                if len(barred := np.intersect1d(pinned, quota.items)):
                    conflict = f"{some(items.ids[barred], 5)} cannot be on every flyer if they hold {quota.name}."
                    self.faults.setdefault("rules.pinned", f"{conflict} Change one of the two.")
            if (
                self.sample.is_whole
                and not self.faults
                and (most := allowed.sum() + len(self._rules.merchandise)) < size
            ):
                self.faults["flyer_size"] = f"The rules leave only {most:,} items. Ask for fewer, or loosen the rules."
            for quota in barring_quotas(items, self._rules):
                allowed[quota.items] = False
            self._count("rules.items", "items", allowed)

    def _try_customers(self) -> None:
        snapshot, rules, groups = self._snapshot, self._rules, self._settings.groups
        with self._trying("rules.customers"):
            meets = selected(snapshot.users, rules.customers, "customers")
            self._count("rules.customers", "customers", meets & ~snapshot.refusals(rules.not_about_post))
            if self.sample.is_whole:
                self.pieces = int(
                    choose_audience(snapshot, self._settings, None).pieces("targeted", "single-flyer").sum()
                )
        if self.pieces is not None and groups * rules.min_run > self.pieces:
            self.faults["groups"] = (
                f"{groups:,} flyers need at least {groups * rules.min_run:,} pieces, and the rules leave "
                f"{self.pieces:,}. Ask for fewer flyers, or a smaller print run."
            )
