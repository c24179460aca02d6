"""Servers that belong to one test run, so that it may harm them. They listen on the loopback address only."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import redis
import s3fs

from tests.harness import eventually, free_port, unavailable

KINDS = ("", ".grpc")  # of port
REGION = {"region_name": "us-east-1"}


def program(name):
    folders = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    return shutil.which(name, path=os.pathsep.join(folders)) or unavailable(f"{name} is not on PATH")


class SmallDisk:
    """A tmpfs that only one command and its children see. It needs no privileges, and goes when they do."""

    def __init__(self, folder, megabytes, **user):
        self.folder = folder
        mount = f'mount -t tmpfs -o size={megabytes}m,mode=700 tmpfs "$0" && exec "$@"'
        self.prefix = [program("unshare"), "--map-current-user", "--keep-caps", "--mount", "sh", "-c", mount, folder]
        if subprocess.run([*self.prefix, "true"], cwd="/", **user).returncode:
            unavailable("a user namespace cannot mount a tmpfs here")

    def fill(self, process, leaving=0):
        """The file that takes up the room."""
        filler = Path(f"/proc/{process.pid}/root{self.folder}/filler")
        # As the disk's owner, since it knows no other user.
        owner = {"user": filler.parent.stat().st_uid, "group": filler.parent.stat().st_gid}
        enter = [program("nsenter"), f"--target={process.pid}", "--user", "--mount", "--preserve-credentials"]
        script = f'cat /dev/zero > "$0" 2> /dev/null; truncate --size=-{leaving} "$0"'
        subprocess.run([*enter, "sh", "-c", script, self.folder / "filler"], check=True, **owner)
        return filler


class Server:
    stop_signal = signal.SIGKILL
    user = {}

    def __init__(self):
        # Outside pytest's folder, which PostgreSQL's user may not enter.
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="flyerkit-test-")), free_port()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder, **self.user)
        eventually(self._is_up)
        return self

    def _is_up(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(Exception):
            self.ask()
            return True

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    disk = None
    stop_signal = signal.SIGINT  # it ends every session, as a service manager's restart does
    user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}  # it refuses root

    def __init__(self, small_disk=None):
        initdb = Path(program("initdb")).resolve()
        super().__init__()
        if self.user:
            os.chown(self.folder, self.user["user"], self.user["group"])
        create = [initdb, "--no-sync", "--auth=trust", "--username=flyerkit", "--encoding=UTF8", "--no-locale", "data"]
        subprocess.run(create, cwd=self.folder, check=True, capture_output=True, **self.user)
        self.command = [initdb.with_name("postgres"), "-D", "data", "-F", "-h127.0.0.1", "-k", "", f"-p{self.port}"]
        if small_disk:
            (self.folder / "small").mkdir()
            self.disk = SmallDisk(self.folder / "small", small_disk, **self.user)
            self.command = [*self.disk.prefix, *self.command]

    def url(self, name):
        return f"postgresql://flyerkit@127.0.0.1:{self.port}/{name}"

    def ask(self, statement="SELECT 1"):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        if self.disk:
            self.ask(f"CREATE TABLESPACE small LOCATION '{self.disk.folder}'")
        self.ask(f"CREATE DATABASE {name} TABLESPACE {'small' if self.disk else 'pg_default'}")
        return self.url(name)


class Redis(Server):
    def __init__(self):
        binary = program("redis-server")
        super().__init__()
        self.command = [binary, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def ask(self):
        self.client.ping()

    def hang(self):
        psutil.Process(self.process.pid).suspend()

    def resume(self):
        psutil.Process(self.process.pid).resume()


def s3_variables(port):
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": REGION["region_name"],
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
        "NO_PROXY": "127.0.0.1",
    }


class S3(Server):
    """SeaweedFS, with one bucket."""

    def __init__(self):
        binary = program("weed")
        super().__init__()
        ports = {f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in KINDS}
        options = ports | {"s3.port": self.port, "s3.port.iceberg": 0, "master.peers": "none"}
        options |= {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false", "dir": self.folder}
        options |= {f"{part}.localSocket": self.folder / f"{part}.sock" for part in ("filer", "s3")}
        options |= {"master.volumeSizeLimitMB": 16, "volume.max": 32, "volume.minFreeSpace": 0}
        account = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
        options["s3.config"] = self.folder / "accounts.json"
        options["s3.config"].write_text(json.dumps({"identities": [account]}))
        self.command = [binary, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        endpoint = f"http://127.0.0.1:{self.port}"
        self.client = s3fs.S3FileSystem(
            key="test", secret="test", endpoint_url=endpoint, use_listings_cache=False, client_kwargs=REGION
        )
        self.variables = s3_variables(self.port)

    def ask(self):
        socket.create_connection(("127.0.0.1", self.port)).close()  # the client would wait long between tries
        self.client.makedirs("flyerkit", exist_ok=True)
        self.client.pipe_file("flyerkit/ready", b"yes")


def on_servers(postgres, cache):
    """Settings for a new database and a new Redis prefix."""
    return {"database_url": postgres.new_database(), "redis_url": cache.url, "redis_prefix": secrets.token_hex(4)}
