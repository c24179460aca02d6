"""Before a process serves: make sure of the file store, and apply what the journal has and the database lacks."""

from itertools import groupby

from sqlalchemy import select

from app.services.admin.file_store import claim_store
from app.services.common import journal
from app.services.common.records import lock_dataset
from app.services.datasets.ids import number_digests
from app.services.keys import keys
from app.services.privacy import erasure
from app.services.privacy import suppression as consent
from app.storage.backend import Backend
from app.storage.faults import if_stores_allow
from app.storage.tables import datasets


def open_stores(backend: Backend) -> None:
    """Flyers are served without the file store, so one that is away stops nothing. Each sweep does this again."""
    backend.db.require_current_schema()
    with if_stores_allow():
        claim_store(backend)
        replay_journal(backend)


def replay_journal(backend: Backend) -> int:
    """Returns how many entries were new to the database, which then comes from a backup."""
    entries = journal.unapplied(backend)
    for (action, dataset), run in groupby(entries, lambda name: (entries[name].action, entries[name].dataset)):
        names = list(run)
        _apply(backend, action, dataset, [bytes.fromhex(each) for name in names for each in entries[name].digests])
        with backend.db.write() as connection:
            journal.mark_applied(connection, names)
    journal.save(backend)
    return len(entries)


def _apply(backend: Backend, action: journal.Action, dataset_hash: str | None, digests: list[bytes]) -> None:
    with backend.db.write() as connection:
        if action == "revoke":
            return keys.revoke_digests(connection, digests)
        found = [row for row in connection.execute(select(datasets)) if journal.dataset_hash(row) == dataset_hash]
        if not found:
            return None
        dataset = lock_dataset(connection, found[0].id)
        numbers = number_digests(connection, dataset, digests)
        mark = {"suppress": consent.mark_suppressed, "lift": consent.mark_lifted, "erase": erasure.begin_erasure}
        mark[action](backend, connection, dataset, numbers)
    if action == "erase":
        erasure.finish_erasure(backend, dataset, numbers)
    return None
