"""Starting up, migrations, and backups."""

import json
import socket
import subprocess

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from app import failpoints
from app.errors import BadInput, Conflict, NotFound
from app.services.admin import backups
from app.services.admin.retention import prune
from app.services.classifiers.inference import classify
from app.services.datasets.posts import BasketLine
from app.services.jobs import jobs
from app.services.keys.keys import KeySettings, create_key, identify_readers
from app.services.privacy import suppression
from app.services.serving.lookups import Lookup, match_flyer, user_flyers
from app.settings import Settings
from app.storage.backend import Backend
from app.storage.tables import metadata
from tests.direct import ask, build, finish, open_shop, put_campaign, stock, upload
from tests.harness import ADMIN_KEY, COMMAND, STACKS, environment, free_port
from tests.rig import rows, stores_of
from tests.samples import ratings


def command(*arguments, **settings):
    variables = environment(**{"admin_key": ADMIN_KEY} | settings)
    return subprocess.run([COMMAND, *map(str, arguments)], env=variables, capture_output=True, text=True, timeout=120)


def refusal(*arguments, **settings):
    ended = command(*arguments, **settings)
    assert ended.returncode == 1
    (line,) = ended.stderr.splitlines()
    return line


@pytest.mark.parametrize("part", ["api", "worker", "scheduler"])
def test_an_unmigrated_database_is_named(tmp_path, part):
    assert "Run `flyerkit migrate`" in refusal(part, data_dir=tmp_path)


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}: Address already in use" in refusal("serve", "--port", port, data_dir=tmp_path)


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql://shop:hunter2@127.0.0.1:{deaf.getsockname()[1]}/shop"
        line = refusal("serve", "--port", free_port(), data_dir=tmp_path, database_url=url)
    assert "database cannot be used" in line and "refused" in line and "hunter2" not in line


@pytest.mark.parametrize("setting", ["database_url", "redis_url", "file_store_url"])
def test_a_url_that_cannot_be_read_is_named(tmp_path, setting):
    with pytest.raises(BadInput, match=f"^FLYERKIT_{setting.upper()} cannot be used"):
        Backend(Settings(data_dir=tmp_path, **{setting: "nonsense://shop:hunter2@/"}))


def test_a_newer_schema_is_left_alone(backend):
    with backend.db.write() as session:
        session.connection().exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    for start in (backend.db.migrate, backend.db.require_current_schema):
        with pytest.raises(Conflict, match="newer flyerkit"):
            start()


def test_the_migrations_match_the_tables(backend):
    with backend.db.read() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), metadata) == []


def answers(backend):
    """From the tables, the edition's model and the classifier's."""
    flyers = ask(user_flyers, backend, [Lookup("spring", f"u{n}") for n in range(5)])
    matched = match_flyer(backend, "spring", None, [BasketLine(item="i1", rating=5)])
    return {ask: str(flyer) for ask, flyer in flyers.items()}, matched, classify(backend, "shelf", [{"aisle": "a1"}])


def contents(backend):
    changed_by_restore = ("identity", "jobs", "job_parts", "notifications")
    tables = [table for table in metadata.sorted_tables if table.name not in changed_by_restore]
    return {table.name: sorted(map(repr, rows(backend, table))) for table in tables}


@pytest.mark.repeats("embedded")
def test_a_backup_restores_to_either_stack(backend, new_backend, stack, tmp_path):
    stock(backend)
    key = create_key(backend, KeySettings()).key
    suppression.suppress(backend, "shop", ["u2"])
    waiting = upload(backend, ratings(seed=1))
    assert command("backup", tmp_path / "nightly", **stores_of(backend)).returncode == 0
    assert (tmp_path / "nightly").stat().st_mode & 0o077 == 0
    for other in STACKS:
        restored = new_backend(other)
        if other == stack:
            assert command("restore", tmp_path / "nightly", **stores_of(restored)).returncode == 0
        else:
            backups.restore(restored, tmp_path / "nightly")
        assert contents(restored) == contents(backend) and answers(restored) == answers(backend)
        assert key in ask(identify_readers, restored, [key])
        assert "Upload the file again" in jobs.get_job(restored, waiting.id).error
        finish(restored, upload(restored, ratings(users=70)))
        assert build(restored)["edition"] == 2
    with pytest.raises(Conflict, match="not empty"):
        backups.restore(backend, tmp_path / "nightly")
    with pytest.raises(Conflict, match="already exists"):
        backups.back_up(backend, tmp_path / "nightly")
    with pytest.raises(BadInput, match="not a backup"):
        backups.restore(backend, tmp_path)


@pytest.mark.parametrize(("keep_editions", "edition"), [(10, 1), (1, 2)])
def test_a_backup_is_whole_though_the_service_moves_on(
    backend, new_backend, tmp_path, monkeypatch, keep_editions, edition
):
    """It holds the moment when it began, or a later one if files of that moment were pruned."""
    open_shop(backend)
    build(backend)
    backend.settings.keep_editions = keep_editions

    def move_on():
        monkeypatch.undo()
        build(backend)
        prune(backend)

    monkeypatch.setitem(failpoints.actions, "backup-started", move_on)
    backups.back_up(backend, tmp_path / "nightly")
    backups.restore(restored := new_backend("embedded"), tmp_path / "nightly")
    matched = json.loads(match_flyer(restored, "spring", None, [BasketLine(item="i1", rating=5)]))
    assert (matched["edition"], matched["matched"]) == (edition, True)


def test_a_restore_forgets_what_redis_learned_after_the_backup(new_backend, tmp_path):
    backend = new_backend("postgres")
    open_shop(backend)
    build(backend)
    backups.back_up(backend, tmp_path / "nightly")
    put_campaign(backend)
    match_flyer(backend, "spring", "u2", [])
    restored = new_backend("postgres", redis_prefix=backend.settings.redis_prefix)
    backups.restore(restored, tmp_path / "nightly")
    suppression.suppress(restored, "shop", ["u2"])
    with pytest.raises(NotFound, match="suppression list"):
        match_flyer(restored, "spring", "u2", [])
