"""A file store and its database, whole backups, and the journal that outlives a restore."""

import io
import shutil
import time
from pathlib import Path

import polars as pl
import pytest
from sqlalchemy import update

from app.errors import BadInput, Conflict
from app.services.admin import backups
from app.services.admin.recovery import open_stores
from app.services.admin.retention import prune
from app.services.campaigns.campaigns import delete_campaign
from app.services.common.paging import Paging
from app.services.datasets import datasets, imports, pictures
from app.services.datasets.undo import undo_import
from app.services.editions import editions
from app.services.keys import keys
from app.services.keys.keys import identify_readers
from app.services.printing.exports import open_export
from app.services.privacy import erasure, suppression
from app.storage.tables import ImportRow
from tests.direct import ask, build, finish, open_shop, stock, upload
from tests.harness import free_port
from tests.operations.test_commands import command, refusal
from tests.printed import picture, zipped
from tests.rig import rows, stores_of
from tests.samples import ratings

pytestmark = pytest.mark.repeats("postgres")


def mailed(backend):
    return pl.read_csv(b"".join(open_export(backend, "spring", "mailing-list.csv").chunks))


def add_picture(backend, colour):
    pictures.upload_pictures(backend, "shop", io.BytesIO(zipped({"i1.jpg": picture(colour)})))


@pytest.mark.parametrize("claimed", [True, False], ids=["claimed", "from the first release"])
@pytest.mark.repeats("claimed")
def test_a_store_refuses_another_database(new_backend, tmp_path, claimed):
    backend = new_backend("postgres")
    stock(backend)
    if not claimed:
        backend.files.delete("owner.json")
    files, folder = backend.files.whole_files(), backend.settings.data_dir
    for arguments in (["serve", "--port", free_port()], ["scheduler"], ["backup", tmp_path / "nightly"]):
        assert "belong to another database" in refusal(*arguments, data_dir=folder)
    other = new_backend("postgres", claimed=False, file_store_url=backend.files.url)
    for step in (open_stores, prune):
        with pytest.raises(Conflict, match="another database"):
            step(other)
    assert backend.files.whole_files() == files and not (tmp_path / "nightly").exists()
    open_stores(backend)
    prune(backend)
    assert set(backend.files.whole_files()) == {*files, "owner.json"}


@pytest.mark.parametrize(
    ("folder", "owner"), [("editions", "edition 1"), ("classifiers", "'shelf'"), ("pictures", "i1.jpg")]
)
@pytest.mark.parametrize("cut_short", [False, True])
@pytest.mark.repeats("classifiers", "False-editions", "pictures")
def test_a_backup_that_lacks_a_file_fails_and_so_does_its_restore(new_backend, tmp_path, folder, owner, cut_short):
    backend, nightly = new_backend("embedded"), tmp_path / "nightly"
    stock(backend)
    add_picture(backend, "red")
    file = next(path for path in sorted(Path(backend.files.url, folder).rglob("*")) if path.is_file())
    file.write_bytes(file.read_bytes()[:-30]) if cut_short else file.unlink()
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
    suppression.suppress(backend, "shop", ["u4"])
    backups.back_up(backend, tmp_path / "nightly")
    suppression.suppress(backend, "shop", ["u1", "u3", "future@example.com"])
    erasure.erase_customer(backend, "shop", "u2")
    for user in ("u3", "u4"):
        suppression.lift_suppression(backend, "shop", user)
    keys.revoke_key(backend, key.id)
    build(backend)

    def check(restored):
        assert set(ratings()["user"]) - set(mailed(restored)["user"]) == {"u1", "u2"}
        assert datasets.get_dataset(restored, "shop").interactions == ratings().filter(pl.col("user") != "u2").height
        assert not ask(identify_readers, restored, [key.key])
        finish(
            restored,
            upload(restored, pl.concat([ratings(), ratings(1).with_columns(user=pl.lit("Future@example.com"))])),
        )
        build(restored)
        assert mailed(restored).height == 58

    return check


def test_a_restore_replays_the_journal_of_the_store_that_it_came_from(backend, moved_on, new_backend, tmp_path):
    entries = [backend.files.read_json(f"journal/{name}") for name in backend.files.names("journal")]
    assert len(entries) == 6 and "example.com" not in str(entries)
    restored = new_backend("embedded")
    ended = command("restore", tmp_path / "nightly", data_dir=restored.settings.data_dir)
    assert f"{backend.files.location}: 5" in ended.stdout
    moved_on(restored)


@pytest.mark.repeats()
def test_a_restore_into_the_surviving_store_deletes_nothing(backend, moved_on, new_backend, tmp_path):
    files = set(backend.files.whole_files())
    for _ in range(2):
        restored = new_backend("postgres", claimed=False, file_store_url=backend.files.url)
        backups.restore(restored, tmp_path / "nightly")
        prune(restored)
        moved_on(restored)
    assert files <= set(backend.files.whole_files())
    with pytest.raises(Conflict, match="another database"):
        open_stores(backend)
    backend.files.delete("owner.json")
    open_stores(backend)
    backups.back_up(backend, tmp_path / "whole")


def test_a_database_refuses_an_empty_store_unless_its_own_is_lost(backend, moved_on, tmp_path):
    elsewhere = stores_of(backend) | {"file_store_url": tmp_path / "empty"}
    assert "lacks whole files of edition 1" in refusal("scheduler", **elsewhere)
    assert command("migrate", "--incomplete", **elsewhere).returncode == 0
    assert sorted(path.name for path in (tmp_path / "empty/journal").iterdir()) == sorted(
        backend.files.names("journal")
    )


def test_a_damaged_journal_is_named_before_anything_is_restored(backend, moved_on, new_backend, tmp_path):
    entry = next(Path(backend.files.url, "journal").iterdir())
    content, restored = entry.read_bytes(), new_backend("embedded")
    entry.write_bytes(b"")
    assert f"{entry} is damaged" in refusal("restore", tmp_path / "nightly", data_dir=restored.settings.data_dir)
    entry.write_bytes(content)
    backups.restore(restored, tmp_path / "nightly")
    moved_on(restored)


def test_a_restore_refuses_the_store_of_another_service(moved_on, new_backend, tmp_path):
    other = new_backend("embedded")
    stock(other)
    with pytest.raises(Conflict, match="another database"):
        backups.restore(new_backend("postgres", claimed=False, file_store_url=other.files.url), tmp_path / "nightly")


def test_a_journal_elsewhere_can_be_named(backend, moved_on, new_backend, tmp_path):
    backups.back_up(backend, tmp_path / "later")
    shutil.rmtree(backend.files.url)
    assert "No later journal" in command("restore", tmp_path / "nightly", data_dir=tmp_path / "unaware").stdout
    restored = new_backend("embedded")
    open_shop(other := new_backend("embedded"))
    suppression.suppress(other, "shop", ["u1"])
    for wrong in (tmp_path / "nowhere", other.settings.data_dir):
        with pytest.raises(BadInput, match="holds no journal of this service"):
            backups.restore(restored, tmp_path / "nightly", str(wrong))
    backups.restore(restored, tmp_path / "nightly", str(tmp_path / "later"))
    moved_on(restored)


def test_an_older_copy_of_the_database_catches_up_on_consent_and_deletes_nothing(new_backend, tmp_path, monkeypatch):
    backend = new_backend("embedded")
    stock(backend)
    file = backend.settings.data_dir / "flyerkit.sqlite"
    backend.db.engine.dispose()
    shutil.copy(file, tmp_path / "copy")
    erasure.erase_customer(backend, "shop", "u2")
    add_picture(backend, "red")
    build(backend)
    backend.db.engine.dispose()
    shutil.copy(tmp_path / "copy", file)
    files = backend.files.whole_files()
    assert command("migrate", data_dir=backend.settings.data_dir).returncode == 0
    monkeypatch.setattr(backend.files, "age", lambda _: time.time())
    prune(backend)
    assert mailed(backend).height == 59 and backend.files.whole_files() == files


def test_replaced_rows_are_kept_for_a_week_and_a_locked_editions_for_good(backend, monkeypatch):
    def weeks_later(weeks):
        with backend.db.write() as session:
            until = ImportRow.undoable_until
            session.execute(update(ImportRow.__table__).values(undoable_until=until - weeks * 7 * 86_400))
        prune(backend)
        return len(rows(backend, ImportRow.__table__))

    open_shop(backend)
    finish(backend, upload(backend, pl.DataFrame({"user": ["u0", "u1", "u2"], "street": "Old Road"}), "users"))
    add_picture(backend, "red")
    build(backend)
    editions.set_locked(backend, "spring", 1, True)
    finish(backend, upload(backend, pl.DataFrame({"user": ["u0"], "street": ["New Road"]}), "users", "replace"))
    replacement = finish(backend, upload(backend, ratings(seed=1), mode="replace"))["import"]
    add_picture(backend, "blue")
    monkeypatch.setattr(backend.files, "age", lambda _: time.time())
    assert [weeks_later(0.99), weeks_later(0.02)] == [4, 3]
    with pytest.raises(Conflict, match="for a week"):
        undo_import(backend, "shop", replacement)
    assert mailed(backend)["street"][0] == "Old Road" and len(backend.files.names("pictures")) == 2
    editions.set_locked(backend, "spring", 1, False)
    assert weeks_later(0) == 3  # the addresses that were handed over stay
    delete_campaign(backend, "spring")
    assert weeks_later(0) == imports.list_imports(backend, "shop", Paging()).total == 2
    assert len(backend.files.names("pictures")) == 1
