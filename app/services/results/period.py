"""The days over which a mailing is measured. They are the shop's own, and both ends count."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import Any

from pydantic import BaseModel, Field, field_validator

from app.errors import BadInput
from app.services.editions.editions import EditionSummary

MOMENT = timedelta(milliseconds=1)


class Period(BaseModel, frozen=True):
    since: datetime | None = Field(
        None, description="The day or time at which the flyers arrived. By default, the edition's first day."
    )
    until: datetime | None = Field(None, description="By default its last day, or with no dates, the data's last.")

    @field_validator("since", "until", mode="before")
    @classmethod
    def _is_no_bare_day(cls, given: Any) -> Any:
        if isinstance(given, str) and given.isdigit() and len(given) <= len("20260131"):  # it would be read as seconds
            raise ValueError("write a day like 2026-01-31")
        return given

    @field_validator("until", mode="before")
    @classmethod
    def _whole_day(cls, given: Any) -> Any:
        return f"{given}T23:59:59.999" if isinstance(given, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", given) else given

    @field_validator("since", "until")
    @classmethod
    def _in_range(cls, moment: datetime | None) -> datetime | None:
        if moment and not 1900 <= moment.year <= 2200:
            raise ValueError("give a time between 1900 and 2200")
        return moment


def earliest(edition: EditionSummary, zone: tzinfo) -> datetime | None:
    """What was bought before this cannot be the flyers' doing."""
    if edition.starts:
        return datetime.combine(edition.starts, time.min, zone)
    return edition.data_until and edition.data_until.astimezone(zone) + MOMENT


def span_of(asked: Period, edition: EditionSummary, zone: tzinfo) -> tuple[datetime, datetime | None]:
    since, until = (
        each and (each.astimezone(zone) if each.tzinfo else each.replace(tzinfo=zone))
        for each in (asked.since, asked.until)
    )
    first = earliest(edition, zone)
    if since and first and since < first - MOMENT:
        raise BadInput(f"The period starts before the mailing. {_why_not_earlier(edition, first)}")
    if not (given := [each for each in (since, first) if each]):
        raise BadInput("The edition's data has no times, so give the day on which the flyers arrived.")
    since, until = max(given), until or (_end_of(edition.ends, zone) if edition.ends else None)
    if until and until < since:
        raise BadInput(f"The period would end on {until.date()}, before it starts on {since.date()}.")
    return since, until


def _end_of(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day + timedelta(1), time.min, zone) - MOMENT


def _why_not_earlier(edition: EditionSummary, first: datetime) -> str:
    if edition.starts:
        return f"Its first day is {edition.starts}, and what was bought earlier is not the flyers' doing."
    return (
        f"It was planned on purchases until {first:%Y-%m-%d %H:%M}, so start on {first.date() + timedelta(1)} or later."
    )
