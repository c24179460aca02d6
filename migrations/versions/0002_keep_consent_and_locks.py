"""Name the database, journal consent, freeze locked editions, and give each id one spelling."""

import hashlib
import json
import re
import secrets
import unicodedata
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

BLANKS = re.compile(r"^[\s\u200b-\u200f\u202a-\u202e\u2060\ufeff]+|[\s\u200b-\u200f\u202a-\u202e\u2060\ufeff]+$")
EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+")


def upgrade() -> None:
    _change_schema()
    _run("INSERT INTO identity VALUES (:service, :database)", service=_uid(), database=_uid())
    _run("INSERT INTO picture_files SELECT DISTINCT file FROM pictures")
    _run("UPDATE customers SET erased_at = 0 WHERE name IS NULL")
    _run("UPDATE editions SET revision = revision + 1")  # so that no cached answer is used
    for dataset in _run("SELECT id, salt FROM datasets").all():
        _normalise_ids(dataset)
        _journal_consent(dataset)
    _freeze_locked_editions()
    _run(
        "UPDATE campaigns SET sold_out = (SELECT sold_out FROM editions WHERE id = live_edition_id) "
        "WHERE live_edition_id IS NOT NULL"
    )
    _forget_deleted_names()


def _change_schema() -> None:
    op.create_table(
        "identity",
        sa.Column("service", sa.Text(), nullable=False),
        sa.Column("database", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("service", name="pk_identity"),
    )
    op.create_table(
        "journal",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("entry", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_journal"),
    )
    op.create_table(
        "locked_pictures",
        sa.Column("edition_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["edition_id"], ["editions.id"], name="fk_locked_pictures_edition_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("edition_id", "name", name="pk_locked_pictures"),
    )
    op.create_table(
        "picture_files",
        sa.Column("file", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("file", name="pk_picture_files"),
    )
    op.add_column("datasets", sa.Column("rewritten_at", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("customers", sa.Column("erased_at", sa.Integer()))
    op.add_column("customers", sa.Column("same_as", sa.Integer()))
    aliases = sa.text("same_as IS NOT NULL")
    op.create_index("ix_customers_same_as", "customers", ["same_as"], sqlite_where=aliases, postgresql_where=aliases)
    op.add_column("imports", sa.Column("undoable_until", sa.Double()))
    op.create_index("ix_imports_dataset_id_replaces", "imports", ["dataset_id", "replaces"])
    op.add_column("campaigns", sa.Column("sold_out", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("editions", sa.Column("locked_at", sa.Integer()))
    op.add_column("jobs", sa.Column("subject_deleted", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("workers", sa.Column("role", sa.Text(), nullable=False, server_default="worker"))


def _run(statement: str, **values: Any) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)


def _table(name: str, *json_columns: str, key: str = "id") -> sa.TableClause:
    return sa.table(name, sa.column(key), *(sa.column(column, sa.JSON(none_as_null=True)) for column in json_columns))


def _uid() -> str:
    return secrets.token_hex(16)


def _normal(name: str) -> str:
    name = unicodedata.normalize("NFC", BLANKS.sub("", name)) or name
    return name.lower() if EMAIL.fullmatch(name) else name


def _normalise_ids(dataset: Any) -> None:
    """Find each id by the digest of its normal form. Customers who then share a digest become one."""
    for table in ("customers", "items"):
        spellings = defaultdict(list)
        named = f"SELECT id, name FROM {table} WHERE dataset_id = :id AND name IS NOT NULL ORDER BY id"
        for row in _run(named, id=dataset.id):
            if (normal := _normal(row.name)) != row.name:
                spellings[hashlib.blake2s(dataset.salt + normal.encode(), digest_size=16).digest()].append(row.id)
        for digest, numbers in spellings.items():
            holder = f"SELECT id FROM {table} WHERE dataset_id = :id AND digest = :digest"
            kept = _run(holder, id=dataset.id, digest=digest).scalar()
            if kept is None:
                kept = numbers.pop(0)
                _run(f"UPDATE {table} SET digest = :digest WHERE id = :id", digest=digest, id=kept)
            for other in numbers if table == "customers" else ():
                _merge_customers(dataset.id, kept, other)
    if _run("SELECT counts IS NULL FROM datasets WHERE id = :id", id=dataset.id).scalar():
        _count_print_runs(dataset.id)


def _merge_customers(dataset: int, kept: int, other: int) -> None:
    """`other` stays as an alias if it has attributes or an edition lists both, so that no mailing list changes."""
    ids = {"dataset": dataset, "kept": kept, "other": other}
    batches = "SELECT b.id FROM batches b JOIN imports i ON i.id = b.import_id WHERE i.dataset_id = :dataset"
    lines = f"interactions WHERE batch_id IN ({batches}) AND customer_id"
    attributes = f"attributes WHERE batch_id IN ({batches} AND i.table_name = 'users') AND owner_id"

    def has(rows: str) -> bool:
        return bool(_run(f"SELECT 1 FROM {rows} LIMIT 1", **ids).first())

    if not has(f"{attributes} = :kept"):
        if not has(f"{lines} = :kept"):  # it was only suppressed, so the imported spelling is the shop's own
            _run("UPDATE customers SET name = (SELECT name FROM customers WHERE id = :other) WHERE id = :kept", **ids)
        _run(f"INSERT INTO attributes SELECT batch_id, :kept, line, extra FROM {attributes} = :other", **ids)
        if not has("members WHERE edition_id IN (SELECT id FROM editions) AND customer_id = :kept"):
            _run(f"DELETE FROM {attributes} = :other", **ids)
    _run(f"UPDATE interactions SET customer_id = :kept WHERE batch_id IN ({batches}) AND customer_id = :other", **ids)
    theirs = "edition_id IN (SELECT id FROM editions) AND customer_id"
    shared = f"SELECT edition_id FROM members WHERE {theirs} = :kept"
    _run(f"UPDATE members SET customer_id = :kept WHERE {theirs} = :other AND edition_id NOT IN ({shared})", **ids)
    _run("UPDATE customers SET same_as = :kept WHERE id = :other", **ids)
    both = "(id = :kept OR same_as = :kept)"
    _run(
        f"UPDATE customers SET suppressed_at = (SELECT min(suppressed_at) FROM customers WHERE {both}) WHERE {both}",
        **ids,
    )
    if not has(f"members WHERE {theirs} = :other") and not has(f"{attributes} = :other"):
        _run("DELETE FROM customers WHERE id = :other", **ids)
    _run("UPDATE datasets SET counts = NULL, revision = revision + 1 WHERE id = :dataset", **ids)


def _count_print_runs(dataset: int) -> None:
    ours = "SELECT e.id FROM editions e JOIN campaigns c ON c.id = e.campaign_id WHERE c.dataset_id = :dataset"
    counted = _run(
        "SELECT m.edition_id AS edition, m.label, count(*) - count(c.suppressed_at) AS copies "
        f"FROM members m JOIN customers c ON c.id = m.customer_id WHERE m.edition_id IN ({ours}) "
        "GROUP BY m.edition_id, m.label",
        dataset=dataset,
    )
    for row in counted.all():
        _run("UPDATE flyers SET print_run = :copies WHERE edition_id = :edition AND label = :label", **row._asdict())


def _journal_consent(dataset: Any) -> None:
    """Earlier suppressions and erasures, for whoever restores a backup that is older still."""
    scope = hashlib.sha256(dataset.salt).hexdigest()
    for action, name in (("suppress", "IS NOT NULL"), ("erase", "IS NULL")):
        listed = "SELECT digest FROM customers WHERE dataset_id = :id AND suppressed_at IS NOT NULL AND same_as IS NULL"
        _journal(action, scope, _run(f"{listed} AND name {name}", id=dataset.id))


def _journal(action: str, scope: str | None, digests: sa.CursorResult[Any]) -> None:
    entry = {"action": action, "dataset": scope, "digests": sorted(digest.hex() for digest in digests.scalars())}
    if entry["digests"]:
        name = f"{0:020}-{hashlib.sha256(json.dumps(entry).encode()).hexdigest()[:16]}"  # before every later entry
        op.get_bind().execute(_table("journal", "entry", key="name").insert().values(name=name, entry=entry))


def _freeze_locked_editions() -> None:
    bind, editions, campaigns = op.get_bind(), _table("editions", "settings"), _table("campaigns", "settings")
    for row in _run("SELECT id, campaign_id FROM editions WHERE locked AND campaign_id IS NOT NULL").all():
        own = bind.execute(sa.select(editions.c.settings).where(editions.c.id == row.id)).scalar_one()
        present = bind.execute(sa.select(campaigns.c.settings).where(campaigns.c.id == row.campaign_id)).scalar_one()
        frozen = own | {name: present[name] for name in ("print", "item_attributes")}
        bind.execute(editions.update().where(editions.c.id == row.id).values(settings=frozen))
        ids = {"edition": row.id, "campaign": row.campaign_id}
        dataset = "(SELECT dataset_id FROM campaigns WHERE id = :campaign)"
        now = f"(SELECT revision FROM datasets WHERE id = {dataset})"
        _run(f"UPDATE editions SET locked_at = {now} WHERE id = :edition", **ids)
        _run(
            f"INSERT INTO locked_pictures SELECT :edition, name, file FROM pictures WHERE dataset_id = {dataset}", **ids
        )


def _forget_deleted_names() -> None:
    """Keys and jobs must not pass to a new campaign or classifier that takes a deleted one's name."""
    bind, keys = op.get_bind(), _table("keys", "campaigns", "classifiers")
    kinds = {"campaigns": "'edition', 'backtest'", "classifiers": "'training', 'refit'"}
    for table, jobs in kinds.items():
        present = f"SELECT 1 FROM {table} t WHERE t.name = jobs.subject AND t.dataset_id = jobs.dataset_id"
        _run(f"UPDATE jobs SET subject_deleted = true WHERE kind IN ({jobs}) AND NOT EXISTS ({present})")
    names = {table: set(_run(f"SELECT name FROM {table}").scalars()) for table in kinds}
    for key in bind.execute(sa.select(keys)).all():
        campaigns = key.campaigns and [name for name in key.campaigns if name in names["campaigns"]]
        classifiers = [name for name in key.classifiers or [] if name in names["classifiers"]]
        bind.execute(keys.update().where(keys.c.id == key.id).values(campaigns=campaigns, classifiers=classifiers))
    _journal("revoke", None, _run("SELECT digest FROM keys WHERE revoked_at IS NOT NULL"))
