"""Tell the operator's URL of failed jobs and live editions. An event is stored in the transaction that causes it."""

import json
import logging
import secrets
import time
from datetime import UTC, datetime

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session
lazy import httpx
lazy from standardwebhooks import Webhook

from app.settings import Settings
from app.storage.backend import Backend
from app.storage.tables import Document, NotificationRow

log = logging.getLogger(__name__)
TIMEOUT = 10  # seconds
ATTEMPTS = 10  # the waits are 1, 4, 16, … seconds, which is a day in all


def announce(session: Session, event: str, data: Document) -> None:
    body = {"type": event, "timestamp": datetime.now(UTC).isoformat(), "data": data}
    session.add(NotificationRow(uid=f"msg_{secrets.token_hex(16)}", body=body, due_at=time.time()))


def send_due(backend: Backend) -> None:
    """Safe to run in several schedulers at once. With no URL set, events are dropped."""
    with backend.db.read() as session:
        due = session.scalars(select(NotificationRow).where(NotificationRow.due_at <= time.time()).order_by("id")).all()
    for event in due:
        same = (NotificationRow.id == event.id) & (NotificationRow.due_at == event.due_at)
        with backend.db.write() as session:
            claim = update(NotificationRow.__table__).where(same).values(due_at=time.time() + 6 * TIMEOUT)
            if session.scalar(claim.returning(NotificationRow.id)) is None:
                continue
        problem, attempts = _send(backend.settings, event), event.attempts + 1
        if problem:
            log.warning("Attempt %d of %d to notify failed: %s", attempts, ATTEMPTS, problem)
        retry = update(NotificationRow).values(attempts=attempts, due_at=time.time() + 4**event.attempts)
        with backend.db.write() as session:
            session.execute(
                (retry if problem and attempts < ATTEMPTS else delete(NotificationRow)).filter_by(id=event.id)
            )


def _send(settings: Settings, event: NotificationRow) -> str | None:
    """Returns what went wrong. It never names the URL, which may hold a secret."""
    if not (settings.notify_url and settings.notify_secret):
        return None

    body, now = json.dumps(event.body), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": event.uid,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(settings.notify_secret.get_secret_value()).sign(event.uid, now, body),
    }
    try:
        with httpx.stream("POST", str(settings.notify_url), content=body, headers=headers, timeout=TIMEOUT) as answer:
            return None if answer.is_success else f"status {answer.status_code}"
    except httpx.HTTPError as error:
        return type(error).__name__
