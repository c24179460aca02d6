"""Recognises faults of the database, the disk and the file store, whichever library reports them."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import TimeoutError as PoolTimeout

from app.errors import DiskFull, FlyerkitError, Unavailable

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)
# By name, since a driver is imported only where it is used. COPY raises psycopg's own errors, unwrapped.
DATABASE_ERRORS = {"sqlite3.OperationalError", "psycopg.OperationalError", "psycopg.InterfaceError"}
FILE_STORE_ERRORS = {"botocore.exceptions.BotoCoreError", "botocore.exceptions.ClientError"}


def store_fault(error: BaseException) -> FlyerkitError | None:
    """DiskFull, Unavailable, or None for any other error."""
    cause = getattr(error, "orig", None) or error
    if _is_disk_full(cause):
        return DiskFull()
    if _kinds(cause) & DATABASE_ERRORS or isinstance(cause, PoolTimeout):
        return Unavailable("The database is not answering.")
    # s3fs raises the server's refusal as an OSError, with botocore's error as its cause.
    if (_kinds(cause) | _kinds(cause.__cause__)) & FILE_STORE_ERRORS and not isinstance(cause, FileNotFoundError):
        if isinstance(cause, PermissionError) or "botocore.exceptions.NoCredentialsError" in _kinds(cause):
            return Unavailable("The file store refuses this service. Check its credentials and their rights.")
        return Unavailable("The file store is not answering.")
    return None


def _kinds(error: BaseException | None) -> set[str]:
    return {f"{kind.__module__}.{kind.__name__}" for kind in type(error).__mro__}


@contextmanager
def if_stores_allow() -> Iterator[None]:
    """Ignore a store's fault, in a step that the answer does not depend on."""
    try:
        yield
    except Exception as error:
        if not store_fault(error):
            raise


def _is_disk_full(error: BaseException) -> bool:
    return (
        getattr(error, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
        or getattr(error, "sqlstate", None) == "53100"
        or getattr(error, "errno", None) in NO_SPACE
        or (
            not isinstance(error, FlyerkitError)  # which may quote a user's text
            and any(f"{os.strerror(number)} (os error" in str(error) for number in NO_SPACE)  # polars gives no errno
        )
    )
