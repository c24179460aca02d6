"""Background work has nobody to raise an error to."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from app.storage.faults import store_fault

log = logging.getLogger(__name__)


@contextmanager
def logging_failure() -> Iterator[None]:
    """Celery would log the error's text, which may quote a customer's id."""
    try:
        yield
    except Exception as error:
        if fault := store_fault(error):
            log.warning("%s", fault)
        else:
            log.exception("Background work failed")
