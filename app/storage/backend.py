"""The stores that one process works with."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from sqlalchemy.exc import ArgumentError

from app.errors import BadInput
from app.settings import Settings
from app.storage.cache import Cache, LocalCache, RedisCache
from app.storage.database import Database
from app.storage.files import FileStore
lazy from app.storage.broker import Broker  # Celery takes a while to import, and `flyerkit run` does without


class Backend:
    def __init__(self, settings: Settings) -> None:
        folder = settings.data_dir.resolve()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings = settings
        self.scratch = folder / "scratch"
        self.scratch.mkdir(exist_ok=True)
        with _reading("FLYERKIT_DATABASE_URL", "postgresql://user:password@host/database"):
            self.db = Database(settings.database_url or f"sqlite:///{folder / 'flyerkit.sqlite'}")
        with _reading("FLYERKIT_FILE_STORE_URL", "a folder, or s3://bucket/prefix with flyerkit[s3] installed"):
            self.files = FileStore(settings.file_store_url or str(folder / "files"))
        with _reading("FLYERKIT_REDIS_URL", "redis://host:6379/0"):
            self.cache: Cache = (
                RedisCache(settings.redis_url, settings.redis_prefix) if settings.redis_url else LocalCache()
            )

    @cached_property
    def broker(self) -> Broker:
        return Broker(self.settings)


@contextmanager
def _reading(variable: str, example: str) -> Iterator[None]:
    try:
        yield
    except ArgumentError, ImportError, ValueError:  # their text may quote a password
        raise BadInput(f"{variable} cannot be used. Give {example}.") from None
