"""Cached answers, grouped in spaces whose names hold a revision. A change starts a new space, so none is stale."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from cachetools import LRUCache
lazy import redis

from app.errors import Unavailable
from app.storage.redis_address import cache_url

log = logging.getLogger(__name__)


class Cache(Protocol):
    def get(self, space: str, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def put(self, space: str, values: Mapping[bytes, bytes]) -> None: ...

    def drop(self, space: str) -> None: ...

    def clear(self) -> None: ...


class LocalCache:
    CAPACITY = 128 << 20
    ENTRY_OVERHEAD = 300  # bytes that Python spends on an entry beside its value

    def __init__(self) -> None:
        self._entries = LRUCache[tuple[str, bytes], bytes](self.CAPACITY, lambda v: len(v) + self.ENTRY_OVERHEAD)
        self._lock = threading.Lock()

    def get(self, space: str, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._lock:
            return [self._entries.get((space, key)) for key in keys]

    def put(self, space: str, values: Mapping[bytes, bytes]) -> None:
        with self._lock:
            self._entries.update({(space, key): v for key, v in values.items() if len(v) < self.CAPACITY // 8})

    def drop(self, space: str) -> None:
        with self._lock:
            for entry in [entry for entry in self._entries if entry[0] == space]:
                del self._entries[entry]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


class RedisCache:
    """A space is a hash that lives for an hour. While Redis fails, everything is a miss."""

    LIFE_SECONDS = 3600
    TIMEOUT_SECONDS = 0.25
    REST_SECONDS = 5  # after a failure, so that a hung Redis does not slow every request

    def __init__(self, url: str, prefix: str) -> None:
        timeout = self.TIMEOUT_SECONDS
        self._redis = redis.Redis.from_url(cache_url(url), socket_timeout=timeout, socket_connect_timeout=timeout)
        self._failure = redis.RedisError
        self._prefix = f"{prefix}:cache:"
        self._resting_until = 0.0

    def get(self, space: str, keys: Sequence[bytes]) -> list[bytes | None]:
        found = self._attempt(lambda: self._redis.execute_command("HMGET", self._prefix + space, *keys))
        return found or [None] * len(keys)

    def put(self, space: str, values: Mapping[bytes, bytes]) -> None:
        name = self._prefix + space
        pipeline = self._redis.pipeline()
        pipeline.execute_command("HSET", name, *(part for entry in values.items() for part in entry))
        pipeline.expire(name, self.LIFE_SECONDS, nx=True)
        self._attempt(pipeline.execute)

    def drop(self, space: str) -> None:
        self._attempt(lambda: self._redis.unlink(self._prefix + space))

    def clear(self) -> None:
        """A restore reuses revision numbers, so here a failure is an error: stale entries would be served."""
        try:
            for name in self._redis.scan_iter(f"{self._prefix}*"):
                self._redis.unlink(name)
        except self._failure as error:
            raise Unavailable(f"Redis cannot be used: {error}") from None

    def _attempt[T](self, call: Callable[[], T]) -> T | None:
        if time.monotonic() < self._resting_until:
            return None
        try:
            return call()
        except self._failure as error:
            log.warning("The cache failed (%s); answering from the database", type(error).__name__)
            self._resting_until = time.monotonic() + self.REST_SECONDS
            return None


def cached(
    cache: Cache, space: str, keys: Sequence[bytes], make: Callable[[list[bytes]], dict[bytes, bytes]]
) -> dict[bytes, bytes]:
    """The values of `keys`. `make` supplies those that the cache lacks, and may leave some out."""
    if not keys:
        return {}
    found = {key: value for key, value in zip(keys, cache.get(space, keys), strict=True) if value is not None}
    missing = [key for key in keys if key not in found]
    made = make(missing) if missing else {}
    if made:
        cache.put(space, made)
    return found | made


def cached_one(cache: Cache, space: str, key: bytes, make: Callable[[], bytes]) -> bytes:
    return cached(cache, space, [key], lambda _: {key: make()})[key]
