"""Log the errors of background work, which has no caller to raise them to."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from app.storage.faults import store_fault

log = logging.getLogger(__name__)


@contextmanager
def logging_failure() -> Iterator[None]:
    """Log an error without its text, which may quote a customer's id and which Celery would include."""
    try:
        yield
    except Exception as error:
        if fault := store_fault(error):
            log.warning("%s", fault)
        else:
            log.exception("Background work failed")
