import base64
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import ValidationError

from app.settings import Settings
from tests.harness import Service, eventually, stack_settings
from tests.samples import ratings

KEY = bytes(range(32))


@pytest.fixture
def listener():
    """It fails the first request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(503 if len(server.requests) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.repeats("embedded")
def test_a_live_edition_and_a_failed_job_are_announced_signed_and_retried(tmp_path, listener, stack):
    url, secret = f"http://127.0.0.1:{listener.server_port}/hush", f"whsec_{base64.b64encode(KEY).decode()}"
    with stack_settings(stack) as stores, Service(tmp_path, notify_url=url, notify_secret=secret, **stores) as service:
        api = service.api
        api.built(dataset := api.dataset("ratings", ratings()), name="spring")
        eventually(lambda: len(listener.requests) == 2)
        api.failure(job := api.upload(dataset, "user,item,rating\nu1,i1,five\n"))
        eventually(lambda: len(listener.requests) == 3)
    for headers, body in listener.requests:
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        assert headers["webhook-signature"] == f"v1,{base64.b64encode(hmac.digest(KEY, signed, 'sha256')).decode()}"
    ids, events = zip(*((headers["webhook-id"], json.loads(body)) for headers, body in listener.requests), strict=True)
    assert ids[0] == ids[1] != ids[2]
    assert [(each["type"], each["data"]) for each in events[1:]] == [
        ("edition.live", {"campaign": "spring", "edition": 1}),
        ("job.failed", {"job": job["id"], "kind": "import", "subject": dataset}),
    ]
    assert "status 503" in service.log.read_text() and "hush" not in service.log.read_text()


def test_a_url_needs_a_secret():
    with pytest.raises(ValidationError, match="FLYERKIT_NOTIFY_SECRET"):
        Settings(notify_url="http://127.0.0.1/hook", notify_secret="short")
