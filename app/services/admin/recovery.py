"""Before a process serves: make sure of the file store, and apply what the journal has and the database lacks."""

from itertools import groupby

from sqlalchemy import select

from app.services.admin.file_store import claim_store
from app.services.common import journal
from app.services.common.rows import lock_dataset
from app.services.datasets.ids import keys_of_digests
from app.services.keys import keys
from app.services.privacy import erasure, suppression
from app.storage.backend import Backend
from app.storage.faults import if_stores_allow
from app.storage.tables import DatasetRow


def open_stores(backend: Backend, incomplete: bool = False) -> None:
    """Flyers are served without the file store, so one that is down stops nothing. The scheduler tries again."""
    backend.db.require_current_schema()
    with if_stores_allow():
        claim_store(backend, incomplete)
        replay_journal(backend)


def replay_journal(backend: Backend) -> int:
    """Apply the entries that the database lacks, because it is an older copy. Returns how many there were."""
    entries = journal.unapplied(backend)
    for (action, dataset), run in groupby(entries, lambda name: (entries[name].action, entries[name].dataset)):
        some = {name: entries[name] for name in run}
        _apply(backend, action, dataset, [bytes.fromhex(each) for entry in some.values() for each in entry.digests])
        with backend.db.write() as session:
            journal.mark_applied(session, some)
    journal.save(backend)
    return len(entries)


def _apply(backend: Backend, action: journal.Action, dataset_hash: str | None, digests: list[bytes]) -> None:
    with backend.db.write() as session:
        if action == "revoke":
            keys.revoke_digests(session, digests)
        found = [row for row in session.scalars(select(DatasetRow)) if journal.dataset_hash(row) == dataset_hash]
        if not found:
            return
        dataset = lock_dataset(session, found[0].id)
        customer_keys = keys_of_digests(session, dataset, digests)
        if action != "erase":
            suppression.set_suppressed(backend, session, dataset, customer_keys, action == "suppress")
            return
        erasure.begin_erasure(backend, session, dataset, customer_keys)
    erasure.finish_erasure(backend, dataset, customer_keys)
