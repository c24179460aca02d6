"""Cron schedules for campaigns and classifiers."""

import hashlib
import json
import time
from datetime import datetime
from functools import cache
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import Field, model_validator
from sqlalchemy import ColumnElement, Table, exists, select, update

from app.services.common.fields import Name, Strict
from app.services.common.records import lock_dataset
from app.services.jobs import queue
from app.services.jobs.jobs import enqueue
from app.storage.backend import Backend
from app.storage.tables import campaigns, classifiers, jobs

JOB_OF = {campaigns: "edition", classifiers: "training"}
NOT_IN_RESULT = ("schedule", "item_attributes", "customer_attributes", "print")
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
        # In the hour that comes twice, cronsim can name a time in its first passing.
        due = CronSim(self.cron, datetime.fromtimestamp(moment, ZoneInfo(self.time_zone)))
        return next(each.timestamp() for each in due if each.timestamp() > moment)


def inputs_digest(revision: int, settings: dict[str, Any]) -> str:
    """Equal for two runs that would give the same result."""
    shaping = {name: value for name, value in settings.items() if name not in NOT_IN_RESULT}
    return hashlib.sha256(json.dumps([revision, shaping], sort_keys=True).encode()).hexdigest()


def fire_due(backend: Backend, now: float) -> None:
    """Queue one job for each schedule that is due, however many due times have passed."""
    for table, kind in JOB_OF.items():
        # A schedule stays due while its job runs: only afterwards is it known whether another would differ.
        running = _has_job(table, jobs.c.kind == kind, jobs.c.subject == table.c.name, jobs.c.state == "running")
        importing = _has_job(table, jobs.c.kind == "import", jobs.c.state.in_(queue.UNFINISHED)).label("importing")
        with backend.db.read() as connection:
            due = connection.execute(select(table, importing).where(table.c.next_run_at <= now, ~running)).all()
        for row in due:
            following = Schedule(**row.settings["schedule"]).next_after(now)
            with backend.db.write() as connection:
                dataset = lock_dataset(connection, row.dataset_id)
                # Of two schedulers, only the first finds the old due time.
                unfired = update(table).where(table.c.id == row.id, table.c.next_run_at == row.next_run_at)
                fired = connection.execute(unfired.values(next_run_at=following).returning(table)).first()
                if fired and (row.importing or fired.built_from != inputs_digest(dataset.revision, fired.settings)):
                    enqueue(connection, kind, row.dataset_id, row.name, {})


def _has_job(table: Table, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(jobs.c.dataset_id == table.c.dataset_id, *conditions)
