"""The stores that one process works with."""

from functools import cached_property
from typing import TYPE_CHECKING

from app.settings import Settings
from app.storage.cache import Cache, LocalCache, RedisCache
from app.storage.database import Database
from app.storage.files import FileStore

if TYPE_CHECKING:
    from app.storage.broker import Broker


class Backend:
    def __init__(self, settings: Settings) -> None:
        folder = settings.data_dir.resolve()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.settings = settings
        self.scratch = folder / "scratch"
        self.scratch.mkdir(exist_ok=True)
        self.db = Database(settings.database_url or f"sqlite:///{folder / 'flyerkit.sqlite'}")
        self.files = FileStore(settings.file_store_url or str(folder / "files"))
        self.cache: Cache = (
            RedisCache(settings.redis_url, settings.redis_prefix) if settings.redis_url else LocalCache()
        )

    @cached_property
    def broker(self) -> "Broker":
        from app.storage.broker import Broker  # Celery takes a while to import, and `flyerkit run` does without

        return Broker(self.settings)
