"""Failures that a user can mend get one line, and no traceback."""

from pydantic import ValidationError
from sqlalchemy.exc import DatabaseError

from app.services.common.fields import describe_faults
from app.storage.faults import store_fault


def explain(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return describe_faults(error.errors())
    if isinstance(error, DatabaseError):
        return f"The database cannot be used: {str(error.orig).splitlines()[0]}"
    if fault := store_fault(error):
        return str(fault)
    if isinstance(error, OSError):
        return str(error)
    raise error
