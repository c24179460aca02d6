"""A file store and its database, whole backups, and the journal that outlives a restore."""

import io
import shutil
import time

import polars as pl
import pytest
from sqlalchemy import update

from app.errors import BadInput, Conflict
from app.services.admin import backups
from app.services.admin.recovery import open_stores
from app.services.admin.retention import sweep
from app.services.common.records import Paging
from app.services.datasets import datasets, imports, pictures
from app.services.editions import editions
from app.services.keys import keys
from app.services.printing.exports import open_export
from app.services.privacy import erasure
from app.services.privacy import suppression as consent
from app.storage import tables
from tests.direct import build, finish, open_shop, stock, upload
from tests.harness import free_port
from tests.operations.test_commands import command, refusal
from tests.printed import picture, zipped
from tests.rig import rows
from tests.samples import ratings


def mailed(backend):
    return pl.read_csv(b"".join(open_export(backend, "spring", "mailing-list.csv").chunks))


def add_picture(backend, colour):
    pictures.upload_pictures(backend, "shop", io.BytesIO(zipped({"i1.jpg": picture(colour)})))


@pytest.mark.parametrize("claimed", [True, False], ids=["claimed", "from the first release"])
def test_a_store_refuses_another_database(new_backend, tmp_path, claimed):
    backend = new_backend("postgres")
    stock(backend)
    if claimed:
        open_stores(backend)
    files, folder = backend.files.whole_files(), backend.settings.data_dir
    for arguments in (["serve", "--port", free_port()], ["scheduler"], ["backup", tmp_path / "nightly"]):
        assert "belong to another database" in refusal(*arguments, data_dir=folder)
    other = new_backend("postgres", file_store_url=backend.files.url)
    open_shop(other)
    with pytest.raises(Conflict, match="another database"):
        sweep(other)
    assert backend.files.whole_files() == files and not (tmp_path / "nightly").exists()
    sweep(backend)
    assert set(backend.files.whole_files()) == {*files, "owner.json"}


@pytest.mark.parametrize(
    ("folder", "owner"), [("editions", "edition 1"), ("classifiers", "'shelf'"), ("pictures", "i1.jpg")]
)
def test_a_backup_that_lacks_a_file_fails_and_so_does_its_restore(new_backend, tmp_path, folder, owner):
    backend, nightly = new_backend("embedded"), tmp_path / "nightly"
    stock(backend)
    add_picture(backend, "red")
    open_stores(backend)
    backend.files.delete(backend.files.whole_files(folder)[0])
    assert owner in refusal("backup", nightly, data_dir=backend.settings.data_dir) and not nightly.exists()
    backups.back_up(backend, nightly, incomplete=True)
    restored = new_backend("embedded")
    with pytest.raises(Conflict, match=owner):
        backups.restore(restored, nightly)
    backups.restore(restored, nightly, incomplete=True)
    assert mailed(restored).height == 60


@pytest.fixture
def moved_on(backend, tmp_path):
    """The service's backup is `nightly`. Afterwards consent changed, a key was revoked, and an edition was built."""
    stock(backend)
    key = keys.create_key(backend, keys.KeySettings())
    consent.suppress(backend, "shop", ["u4"])
    backups.back_up(backend, tmp_path / "nightly")
    consent.suppress(backend, "shop", ["u1", "u3", "future@example.com"])
    erasure.erase_customer(backend, "shop", "u2")
    for user in ("u3", "u4"):
        consent.lift_suppression(backend, "shop", user)
    keys.revoke_key(backend, key.id)
    build(backend)

    def check(restored):
        assert set(ratings()["user"]) - set(mailed(restored)["user"]) == {"u1", "u2"}
        assert datasets.get_dataset(restored, "shop").interactions == ratings().filter(pl.col("user") != "u2").height
        assert not keys.identify_readers(restored, [key.key])
        finish(
            restored,
            upload(restored, pl.concat([ratings(), ratings(1).with_columns(user=pl.lit("Future@example.com"))])),
        )
        build(restored)
        assert mailed(restored).height == 58

    return check


def test_a_restore_replays_the_journal_of_the_store_that_it_came_from(backend, moved_on, new_backend, tmp_path):
    entries = [backend.files.read_json(key) for key in backend.files.whole_files("journal")]
    assert len(entries) == 6 and "example.com" not in str(entries)
    restored = new_backend("embedded")
    ended = command("restore", tmp_path / "nightly", data_dir=restored.settings.data_dir)
    assert f"{backend.files.location}: 5" in ended.stdout
    moved_on(restored)


def test_a_restore_into_the_surviving_store_sets_newer_files_aside(backend, moved_on, new_backend, tmp_path):
    for set_aside in (1, 1):  # the edition that was built after the backup, and then the one that `moved_on` builds
        restored = new_backend("postgres", file_store_url=backend.files.url)
        assert backups.restore(restored, tmp_path / "nightly").set_aside == set_aside
        sweep(restored)
        moved_on(restored)
    assert len(backend.files.whole_files("set-aside")) == 8
    with pytest.raises(Conflict, match="another database"):
        sweep(backend)


def test_a_restore_refuses_the_store_of_another_service(moved_on, new_backend, tmp_path):
    other = new_backend("embedded")
    stock(other)
    open_stores(other)
    with pytest.raises(Conflict, match="another database"):
        backups.restore(new_backend("postgres", file_store_url=other.files.url), tmp_path / "nightly")


def test_a_journal_elsewhere_can_be_named(backend, moved_on, new_backend, tmp_path):
    backups.back_up(backend, tmp_path / "later")
    shutil.rmtree(backend.files.url)
    assert "No later journal" in command("restore", tmp_path / "nightly", data_dir=tmp_path / "unaware").stdout
    restored = new_backend("embedded")
    with pytest.raises(BadInput, match="holds no journal"):
        backups.restore(restored, tmp_path / "nightly", str(tmp_path / "nowhere"))
    backups.restore(restored, tmp_path / "nightly", str(tmp_path / "later"))
    moved_on(restored)


def test_a_database_that_was_put_back_by_other_means_catches_up_on_starting(new_backend, tmp_path):
    backend = new_backend("embedded")
    stock(backend)
    open_stores(backend)
    file = backend.settings.data_dir / "flyerkit.sqlite"
    backend.db.engine.dispose()
    shutil.copy(file, tmp_path / "copy")
    erasure.erase_customer(backend, "shop", "u2")
    backend.db.engine.dispose()
    shutil.copy(tmp_path / "copy", file)
    assert command("migrate", data_dir=backend.settings.data_dir).returncode == 0
    assert mailed(backend).height == 59


def test_replaced_rows_are_kept_for_a_week_and_a_locked_editions_for_good(backend, monkeypatch):
    def weeks_later(weeks):
        with backend.db.write() as connection:
            until = tables.imports.c.undoable_until
            connection.execute(update(tables.imports).values(undoable_until=until - weeks * 7 * 86_400))
        sweep(backend)
        return len(rows(backend, tables.imports))

    open_shop(backend)
    finish(backend, upload(backend, pl.DataFrame({"user": ["u0"], "street": ["Old Road"]}), "users"))
    add_picture(backend, "red")
    build(backend)
    editions.set_locked(backend, "spring", 1, True)
    finish(backend, upload(backend, pl.DataFrame({"user": ["u0"], "street": ["New Road"]}), "users", "replace"))
    replacement = finish(backend, upload(backend, ratings(seed=1), mode="replace"))["import"]
    add_picture(backend, "blue")
    monkeypatch.setattr(backend.files, "age", lambda _: time.time())
    assert [weeks_later(0.99), weeks_later(0.02)] == [4, 3]
    with pytest.raises(Conflict, match="for a week"):
        imports.undo_import(backend, "shop", replacement)
    assert mailed(backend)["street"][0] == "Old Road" and len(backend.files.names("pictures")) == 2
    editions.set_locked(backend, "spring", 1, False)
    assert weeks_later(0) == imports.list_imports(backend, "shop", Paging()).total == 2
    assert len(backend.files.names("pictures")) == 1
