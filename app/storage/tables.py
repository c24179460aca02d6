"""The schema. Times are Unix seconds, except an interaction's, which is in milliseconds."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)
Json = JSON(none_as_null=True)


def _numbered(name: str, *columns: Any) -> Table:
    """A table whose numbers are never used twice, since files and other rows may outlive a deleted one."""
    return Table(name, metadata, Column("id", Integer, primary_key=True), *columns, sqlite_autoincrement=True)


def _bulk(name: str, key: list[str], *columns: Any) -> Table:
    """A table of millions of rows: one index, and no foreign keys to check on each insert."""
    keys = [Column(part, Integer, primary_key=True, autoincrement=False) for part in key]
    return Table(name, metadata, *keys, *columns, sqlite_with_rowid=False)


def _dataset_id(*, index: bool = True) -> Column[int]:
    return Column("dataset_id", ForeignKey("datasets.id", ondelete="CASCADE"), nullable=False, index=index)


def _names(name: str, *columns: Any) -> Table:
    """The one place where an id stands. Rows are found by its digest, so that a suppression can outlive the id."""
    digest = Column("digest", LargeBinary, nullable=False)
    unique = UniqueConstraint("dataset_id", "digest")
    return _numbered(name, _dataset_id(index=False), digest, Column("name", Text), unique, *columns)


def _recipe(name: str, *columns: Any) -> Table:
    """Named settings that a job turns into a result, on request or on a schedule."""
    return _numbered(
        name,
        Column("name", Text, nullable=False, unique=True),
        _dataset_id(),
        Column("settings", Json, nullable=False),
        Column("next_run_at", Double),
        Column("built_from", Text),  # a digest of the revision and settings behind the newest result
        *columns,
    )


# One row. `service` is kept by a restore, and `database` is not.
identity = Table(
    "identity", metadata, Column("service", Text, primary_key=True), Column("database", Text, nullable=False)
)
# The entries of the consent journal that have been applied here. `unsaved` is null once the file store has the entry.
journal = Table("journal", metadata, Column("name", Text, primary_key=True), Column("unsaved", Json))

datasets = _numbered(
    "datasets",
    Column("name", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("scale", Json),
    Column("salt", LargeBinary, nullable=False),
    Column("revision", Integer, nullable=False, default=0),
    Column("counts", Json),  # of this revision; null until someone asks
    # The last erasure or lifted suppression. Earlier revisions no longer read as they did.
    Column("rewritten_at", Integer, nullable=False, server_default="0"),
)
_IS_ALIAS = text("same_as IS NOT NULL")
customers = _names(
    "customers",
    Column("suppressed_at", Integer),  # a revision
    Column("erased_at", Integer),  # a revision
    Column("same_as", Integer),  # for a second spelling that an edition of schema 0001 lists as a customer of its own
    Index(None, "same_as", sqlite_where=_IS_ALIAS, postgresql_where=_IS_ALIAS),
)
items = _names("items")

imports = _numbered(
    "imports",
    Column("dataset_id", ForeignKey("datasets.id", ondelete="SET NULL")),
    Column("table_name", Text, nullable=False),
    Column("token", Text),  # of the job that is still writing it
    Column("shown_at", Integer),  # its rows belong to the revisions from shown_at up to, not including, hidden_at
    Column("hidden_at", Integer),
    Column("sweep_after", Double),
    Column("replaces", Boolean, nullable=False, default=False),  # while it is shown, the earlier imports are not
    Column("undoable_until", Double),  # if it replaces
    Column("row_count", Integer, nullable=False, default=0),
    Column("extra_columns", Json, nullable=False, default=[]),
    Column("fingerprint", Text),
    Column("idempotency_key", Text),
    Column("report", Json),
    Column("created_at", Double, nullable=False),
    UniqueConstraint("dataset_id", "idempotency_key"),
    Index(None, "dataset_id", "replaces"),
)
# The rows of one transaction. Keys begin with the batch, so that every insert is an append, however large the table.
batches = _numbered(
    "batches", Column("import_id", ForeignKey("imports.id", ondelete="CASCADE"), nullable=False, index=True)
)
interactions = _bulk(
    "interactions",
    ["batch_id", "customer_id", "line"],
    Column("item_id", Integer, nullable=False),
    Column("value", Double, nullable=False),
    Column("timestamp", BigInteger),
    Column("extra", Text),  # a JSON object of text
)
attributes = _bulk("attributes", ["batch_id", "owner_id", "line"], Column("extra", Text))

pictures = Table(
    "pictures",
    metadata,
    Column("dataset_id", ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("file", Text, nullable=False),  # in the file store's folder `pictures`
)

campaigns = _recipe(
    "campaigns",
    Column("live_edition_id", Integer),
    Column("editions_made", Integer, nullable=False, default=0),
    Column("sold_out", Json, nullable=False, server_default="[]"),  # kept off its flyers until they are released
)
editions = _numbered(
    "editions",
    Column("campaign_id", ForeignKey("campaigns.id", ondelete="SET NULL"), index=True),
    Column("uid", Text, nullable=False),  # names its files and cache entries
    Column("token", Text),  # of the job that is still writing it
    Column("number", Integer),  # null until it is complete, and again once it is pruned
    Column("revision", Integer, nullable=False, default=0),  # rises whenever an answer about it could change
    Column("dataset_revision", Integer, nullable=False),
    Column("settings", Json, nullable=False),
    Column("summary", Json, nullable=False),
    Column("fallback_group", Integer, nullable=False),
    Column("locked", Boolean, nullable=False, default=False),
    Column("locked_at", Integer),  # the dataset's revision, whose addresses a locked edition keeps
    Column("prices_confirmed", Boolean, nullable=False, default=False),  # those inferred from receipts
    Column("sold_out", Json, nullable=False, default=[]),
    Column("created_at", Double, nullable=False),
    Column("exported_at", Double),
    UniqueConstraint("campaign_id", "number"),
)
locked_pictures = Table(  # the dataset's pictures when the edition was locked
    "locked_pictures",
    metadata,
    Column("edition_id", ForeignKey("editions.id", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("file", Text, nullable=False),
)
flyers = Table(
    "flyers",
    metadata,
    Column("edition_id", ForeignKey("editions.id", ondelete="CASCADE"), primary_key=True),
    Column("label", Integer, primary_key=True, autoincrement=False),
    Column("position", Integer, nullable=False),  # its row in the edition's arrays
    Column("arm", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("print_run", Integer, nullable=False),
    Column("entries", Json, nullable=False),
    Column("profile", Json, nullable=False),
)
members = _bulk(
    "members",
    ["edition_id", "customer_id"],
    Column("position", Integer, nullable=False),  # the customer's row in the edition's model
    Column("label", Integer),
    Column("arm", Text),  # null for a customer whom the rules leave out
    Column("fallback", Boolean, nullable=False),
)

classifiers = _recipe(
    "classifiers",
    Column("model_uid", Text),
    Column("version", Integer, nullable=False, default=0),
    Column("trained", Json),  # the settings and recipe of the stored model
    Column("report", Json),
)

jobs = _numbered(
    "jobs",
    Column("uid", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    _dataset_id(),
    Column("subject", Text, nullable=False),  # the name of the dataset, campaign or classifier
    Column("subject_deleted", Boolean, nullable=False, server_default=false()),  # the name may now be another's
    Column("arguments", Json, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("progress", Double, nullable=False, default=0),
    Column("stage", Text),
    Column("result", Json),
    Column("error", Text),
    Column("attempts", Integer, nullable=False, default=0),
    Column("revision", Integer),
    Column("token", Text),
    Column("lease_until", Double),
    Column("sent_at", Double),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
)
job_parts = _numbered(
    "job_parts",
    Column("owner", Text, nullable=False, index=True),
    Column("arguments", Json, nullable=False),
    Column("result", Json),
    Column("lease_until", Double, nullable=False, default=0),
)
workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("seen_at", Double, nullable=False),
    Column("role", Text, nullable=False, server_default="worker"),  # or "scheduler"
)

keys = _numbered(
    "keys",
    Column("name", Text, nullable=False),
    Column("digest", LargeBinary, nullable=False, unique=True),
    Column("campaigns", Json),  # null for all
    Column("classifiers", Json),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)
