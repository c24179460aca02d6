"""What every request gets: an id, a place in the metrics and the log, and a problem document if it fails."""

import logging
import random
import time
from functools import cache

from prometheus_client import Histogram
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.logs import request_id
from app.web.problems import respond

SECONDS = Histogram(
    "flyerkit_request_seconds",
    "How long requests took.",
    ["method", "route", "status"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
)
METHODS = {"GET", "PUT", "POST", "DELETE"}
log = logging.getLogger(__name__)
_timer = cache(SECONDS.labels)


class Envelope:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status, uid = time.perf_counter(), 0, f"{random.getrandbits(64):016x}"
        request_id.set(uid)
        scope["path"] = scope["raw_path"].decode("latin-1")  # ids are decoded after routing

        async def stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", uid.encode())]
            await send(message)

        try:
            await self._app(scope, receive, stamped)
        except ClientDisconnect:
            return None
        except Exception as error:
            if status:
                raise
            await respond(error)(scope, receive, stamped)
        _record(scope, status, time.perf_counter() - start)
        return None


def _record(scope: Scope, status: int, seconds: float) -> None:
    # The route's pattern, never the path, which may hold a customer's id.
    route = getattr(scope.get("route"), "path_format", "unmatched")
    method = scope["method"] if scope["method"] in METHODS else "other"
    _timer(method, route, status).observe(seconds)
    if method != "GET" or status >= 400:  # successful reads are only counted: there are thousands a second
        fields = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
        log.info("Request", extra={"fields": fields})
