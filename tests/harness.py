"""Real flyerkit processes, and a client for them."""

import io
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx
import polars as pl
import pytest
import redis
from sqlalchemy import make_url

from app.settings import Settings
from app.storage.backend import Backend
from app.storage.database import Database

COMMAND = str(Path(sys.executable).with_name("flyerkit"))
STACKS = ("embedded", "postgres")
ADMIN_KEY = secrets.token_urlsafe(24)


def unavailable(reason):
    """Skip the test, except in CI, where everything must run."""
    (pytest.fail if os.environ.get("FLYERKIT_TEST_NO_SKIPS") else pytest.skip)(reason)


@contextmanager
def stack_settings(stack):
    """Settings for a database and a Redis prefix that nothing else uses."""
    if stack == "embedded":
        yield {}
        return
    database_url, redis_url = (os.environ.get(f"FLYERKIT_TEST_{name}_URL") for name in ("DATABASE", "REDIS"))
    if not (database_url and redis_url):
        unavailable("set FLYERKIT_TEST_DATABASE_URL and FLYERKIT_TEST_REDIS_URL to test on PostgreSQL and Redis")
    name = f"flyerkit_test_{secrets.token_hex(4)}"
    own_url = make_url(database_url).set(database=name).render_as_string(hide_password=False)
    with Database(database_url).engine.connect() as server, redis.Redis.from_url(redis_url) as cache:
        server.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield {"database_url": own_url, "redis_url": redis_url, "redis_prefix": name}
        finally:
            server.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
            for key in cache.scan_iter(f"{name}:*"):
                cache.delete(key)


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLYERKIT_")}
    return inherited | {f"FLYERKIT_{name.upper()}": str(value) for name, value in settings.items() if value}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=240):
    """The first truthy result. The wait is long because a first start compiles the engine."""
    start = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - start
        assert waited < seconds, "the wait ran out"
        time.sleep(min(0.03 + waited / 10, 0.3))  # asking often would take the cores from the workers
    return result


class Service:
    def __init__(self, folder, command="serve", program=COMMAND, **settings):
        self.folder, self.data_dir, self.log = folder, folder / "data", folder / f"{command}.log"
        self.settings = {"admin_key": ADMIN_KEY, "data_dir": self.data_dir} | settings
        self.variables = {}  # for its environment, beside the settings
        self.port = free_port()
        self._listens = command in ("serve", "api", "demo")
        self._arguments = [program, command, *(["--port", str(self.port)] if self._listens else [])]
        self.api = Api(f"http://127.0.0.1:{self.port}", self.settings["admin_key"])

    def start(self):
        with self.log.open("a") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.folder, "start_new_session": True}
            self.process = subprocess.Popen(
                self._arguments, env=environment(**self.settings) | self.variables, **options
            )
        eventually(self._answers)
        return self

    def _answers(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return not self._listens or self.api.http.get("/healthz").is_success

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def backend(self):
        """The same stores, for a test to look into."""
        return Backend(Settings(**self.settings))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Api:
    def __init__(self, url, key):
        self.url = url
        self.http = httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=120, trust_env=False)

    def send(self, method, path, json=None, **options):
        return self.http.request(method, f"/v1{path}", json=json, **options)

    def call(self, method, path, json=None, **options):
        response = self.send(method, path, json, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path, **params):
        return self.call("GET", path, params=params)

    def refused(self, status, method, path, json=None, **options):
        """The problem document's detail."""
        response = self.send(method, path, json, **options)
        assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
            response.text
        )
        return response.json()["detail"]

    def ended(self, job):
        return eventually(lambda: (now := self.get(f"/jobs/{job['id']}"))["finished_at"] and now)

    def result(self, job):
        job = self.ended(job)
        assert job["state"] == "succeeded", job["error"]
        return job["result"]

    def failure(self, job):
        job = self.ended(job)
        assert job["state"] == "failed"
        return job["error"]

    def dataset(self, kind="ratings", interactions=None, *, scale=None, **tables):
        name = f"d{secrets.token_hex(4)}"
        self.call("PUT", f"/datasets/{name}", {"kind": kind, "scale": scale})
        for table, content in ({"interactions": interactions} | tables).items():
            if content is not None:
                self.result(self.upload(name, content, table=table))
        return name

    def upload(self, dataset, content, **fields):
        content = content.write_csv() if isinstance(content, pl.DataFrame) else content
        return self.call("POST", f"/datasets/{dataset}/imports", files={"file": ("upload", content)}, data=fields)

    def campaign(self, dataset, name=None, **settings):
        """The campaign's path."""
        path = f"/campaigns/{name or 'c' + secrets.token_hex(4)}"
        self.call("PUT", path, {"dataset": dataset, "groups": 3, "flyer_size": 4} | settings)
        return path

    def build(self, campaign):
        return self.result(self.call("POST", f"{campaign}/editions"))

    def built(self, dataset, **settings):
        campaign = self.campaign(dataset, **settings)
        self.build(campaign)
        return campaign

    def flyer(self, campaign, user):
        return self.get(f"{campaign}/users/{quote(user, safe='')}/flyer")

    def table(self, path, **params):
        response = self.send("GET", path, params=params)
        assert response.is_success, response.text
        content = io.BytesIO(response.content)
        return pl.read_parquet(content) if path.endswith(".parquet") else pl.read_csv(content, infer_schema=False)

    def with_key(self, **settings):
        return Api(self.url, self.call("POST", "/keys", settings)["key"])
