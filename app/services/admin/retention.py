"""Have each feature remove what it no longer needs, so that disk and Redis stay bounded."""

from app.services.admin.health import prune_processes
from app.services.classifiers import classifiers
from app.services.common.folders import require_own_store
from app.services.datasets.imports import UPLOADS
from app.services.datasets.pictures import prune_pictures
from app.services.datasets.pruning import prune_imports
from app.services.editions.retention import has_locked_addresses, prune_editions, retire_editions
from app.services.jobs.jobs import prune_jobs
from app.services.jobs.parts import prune_parts
from app.services.jobs.runner import prune_scratch
from app.storage.backend import Backend


def prune(backend: Backend) -> None:
    require_own_store(backend)
    retire_editions(backend)
    prune_editions(backend)
    prune_imports(backend, still_needed=has_locked_addresses())
    prune_jobs(backend)
    prune_parts(backend)
    prune_processes(backend)
    backend.broker.prune()
    prune_pictures(backend)
    for folder in (classifiers.FOLDER, UPLOADS):
        folder.prune(backend)
    prune_scratch(backend)
