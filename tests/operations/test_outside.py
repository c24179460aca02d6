"""Redis, S3, PostgreSQL and the file system, as operators set them up."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import app
from app.settings import Settings
from app.storage.backend import Backend
from app.storage.database import Database
from tests.harness import Service, eventually, free_port
from tests.operations import faults
from tests.rig import QUICK, Rig
from tests.samples import ratings
from tests.servers import Redis, program, s3_variables


@pytest.fixture(scope="module")
def redis_server():
    """It also listens on a socket, and with a self-signed certificate for `localhost`."""
    server = Redis()
    server.tls_port, server.certificate, key = free_port(), server.folder / "certificate.pem", server.folder / "key.pem"
    create = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    subprocess.run([program("openssl"), *create.split(), "-keyout", key, "-out", server.certificate], check=True)
    server.command += ["--unixsocket", server.folder / "socket", "--tls-port", str(server.tls_port)]
    server.command += ["--tls-cert-file", server.certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]
    with server:
        yield server


@pytest.mark.parametrize(
    ("url", "works"),
    [
        ("rediss://localhost:{tls_port}/0", False),
        ("rediss://127.0.0.1:{tls_port}/0?ssl_ca_certs={certificate}", False),
        ("rediss://localhost:{tls_port}/0?ssl_ca_certs={certificate}", True),
        ("rediss://localhost:{tls_port}/0?ssl_cert_reqs=none", True),
        ("redis://127.0.0.1:{port}?db=3", True),
        ("unix://{folder}/socket?db=3", True),
        ("redis+socket://{folder}/socket?virtual_host=3", True),
    ],
)
def test_the_cache_and_the_broker_read_a_redis_url_alike(redis_server, tmp_path, url, works):
    redis_server.client.flushall()
    backend = Backend(Settings(data_dir=tmp_path, database_url=None, redis_url=url.format(**vars(redis_server))))
    eventually(
        lambda: (
            Backend(backend.settings).cache.put("space", {b"key": b"value"})
            or not works
            or redis_server.client.info("keyspace")
        )
    )
    assert bool(redis_server.client.info("keyspace")) == backend.broker.send("task", "job") == works
    assert list(redis_server.client.info("keyspace")) == (["db3" if url.endswith("3") else "db0"] if works else [])


def test_a_worker_takes_jobs_through_a_redis_socket(redis_server, tmp_path):
    with Service(tmp_path, redis_url=f"unix://{redis_server.folder}/socket", worker_processes=1) as service:
        assert service.api.get(f"/datasets/{service.api.dataset('ratings', ratings())}")["users"] == 60


def test_the_database_url_sets_its_own_timeout(postgres):
    for query, seconds in (("", "3"), ("?connect_timeout=45", "45")):
        with Database(postgres.url("postgres") + query).engine.connect() as connection:
            assert connection.connection.driver_connection.info.get_parameters()["connect_timeout"] == seconds


@pytest.mark.parametrize(
    ("status", "code", "words"), [(503, "ServiceUnavailable", "not answering"), (403, "AccessDenied", "credentials")]
)
@pytest.mark.thorough
def test_a_refusal_by_s3_is_a_fault_of_the_store(tmp_path, status, code, words):
    class Refusing(BaseHTTPRequestHandler):
        def refuse(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code><Message>No</Message></Error>".encode())

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = refuse

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as s3:
        threading.Thread(target=s3.serve_forever, daemon=True).start()
        with Rig(
            tmp_path, variables=s3_variables(s3.server_port), file_store_url="s3://flyerkit/files", **QUICK
        ) as rig:
            path = f"/datasets/{rig.api.dataset()}"
            assert words in rig.api.refused(503, "POST", f"{path}/imports", files={"file": ("f", "user,item")})
            rig.api.call("POST", f"{path}/interactions", [faults.RATING])
            job = rig.api.call("POST", f"{rig.api.campaign(path.rpartition('/')[2], groups=1, flyer_size=1)}/editions")
            assert words in rig.api.failure(job) and rig.api.ended(job)["attempts"] == 3
        s3.shutdown()
    assert "traceback" not in rig.log.read_text().lower()


@pytest.mark.thorough
def test_commands_that_start_together_share_one_new_folder(tmp_path):
    services = [Service(tmp_path, admin_key=None, worker_processes=1) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        started = [pool.submit(service.start) for service in services]
    try:
        key = (tmp_path / "data" / "admin.key").read_text().strip()
        for each in started:
            assert each.result().api.send("GET", "/jobs", headers={"Authorization": f"Bearer {key}"}).is_success
    finally:
        for service in services:
            service.stop()
    assert "traceback" not in services[0].log.read_text().lower()


def test_a_read_only_install_with_no_home_compiles_into_the_data_folder(tmp_path):
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    prefix = [
        program("unshare"),
        "--map-current-user",
        "--keep-caps",
        "--mount",
        "sh",
        "-c",
        mount,
        Path(app.__file__).parent,
    ]
    variables = {"HOME": str(Path(app.__file__).parent), "XDG_CACHE_HOME": ""}
    with Rig(tmp_path, prefix=prefix, variables=variables, **QUICK) as rig:
        eventually(lambda: list(rig.data_dir.glob("compiled/*/*.nbi")) or "traceback" in rig.log.read_text())
    assert not [line for line in rig.log.read_text().splitlines()[1:] if json.loads(line)["level"] == "error"]
