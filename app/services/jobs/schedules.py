"""Cron schedules for campaigns and classifiers."""

import hashlib
import json
import time
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import Field, model_validator
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app import failpoints
from app.errors import NotFound
from app.services.common.fields import Name, Strict
from app.services.common.rows import by_id, lock_dataset
from app.services.jobs import queue
from app.services.jobs.jobs import enqueue
from app.storage.backend import Backend
from app.storage.tables import CampaignRow, ClassifierRow, JobRow, SubjectRow

# Settings that need no new build. They apply to every edition at once, unless it is locked.
PRINT_FIELDS = ("item_attributes", "customer_attributes", "print")
_time_zones = cache(available_timezones)  # it walks a folder


class Schedule(Strict):
    cron: Name = Field(description="Minute, hour, day, month and weekday.", examples=["0 6 * * MON"])
    time_zone: Name = Field("UTC", examples=["Europe/London"])

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.time_zone not in _time_zones():
            raise ValueError(f"{self.time_zone!r} is not a time zone; use a name such as Europe/London")
        if len(self.cron.split()) != 5:
            raise ValueError("cron needs five fields: minute, hour, day, month and weekday")
        try:
            self.next_after(time.time())
        except CronSimError as error:
            raise ValueError(f"cron cannot be read: {error}") from None
        except StopIteration:
            raise ValueError("this cron expression is never due") from None
        return self

    def next_after(self, moment: float) -> float:
        # When the clocks go back, cronsim can give a time that has already passed.
        due = CronSim(self.cron, datetime.fromtimestamp(moment, ZoneInfo(self.time_zone)))
        return next(each.timestamp() for each in due if each.timestamp() > moment)


def inputs_digest(revision: int, settings: dict[str, Any]) -> str:
    """A digest that is equal for two runs that would give the same result."""
    unused = ("schedule", "dates", "costs", *PRINT_FIELDS)
    shaping = {name: value for name, value in settings.items() if name not in unused}
    return hashlib.sha256(json.dumps([revision, shaping], sort_keys=True).encode()).hexdigest()


def fire_due(backend: Backend, now: float) -> None:
    """Queue one job for each schedule that is due, however many due times have passed."""
    for model in (CampaignRow, ClassifierRow):
        # A schedule stays due while its job runs, since only then is it known whether another run would differ.
        running = exists().where(JobRow.kind == model.job_kinds[0], JobRow.subject == model.name, queue.IS_RUNNING)
        with backend.db.read() as session:
            due = session.scalars(select(model.id).where(model.next_run_at <= now, ~running)).all()
        for number in due:
            failpoints.reach("schedule-due")
            with backend.db.write() as session, suppress(NotFound):
                _fire(session, model, number, now)


def _fire(session: Session, model: type[SubjectRow], number: int, now: float) -> None:
    dataset = lock_dataset(session, by_id(session, model, number).dataset_id)
    subject = by_id(session, model, number)
    if subject.next_run_at is None or subject.next_run_at > now:  # another scheduler was first
        return
    subject.next_run_at = Schedule(**subject.settings["schedule"]).next_after(now)
    changed = subject.built_from != inputs_digest(dataset.revision, subject.settings)
    if changed or queue.unfinished_import(session, dataset.id):
        enqueue(session, model.job_kinds[0], dataset.id, subject.name, {})
