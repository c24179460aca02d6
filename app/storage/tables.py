"""The schema. Times are Unix seconds (an interaction's, milliseconds). An integer `_at` column holds a revision.

Small tables are mapped to classes. Tables of millions of rows are read and written as frames.
"""

from typing import Annotated, Any, ClassVar, NotRequired, TypedDict

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from app.engine.types import Kind

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)
Json = JSON(none_as_null=True)
Document = dict[str, Any]
DatasetId = Annotated[int, mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"))]
EditionId = Annotated[int, mapped_column(ForeignKey("editions.id", ondelete="CASCADE"), primary_key=True)]
NEVER_REUSED = {"sqlite_autoincrement": True}  # files and other rows may outlive a deleted row's number
IS_ALIAS = text("same_as IS NOT NULL")
IS_SUPPRESSED = text("suppressed_at IS NOT NULL")


class Row(DeclarativeBase):
    __table__: ClassVar[Table]
    metadata = metadata
    type_annotation_map = {str: Text, float: Double, Kind: Text, Document: Json, list[str]: Json}


class NumberedRow(Row):
    __abstract__ = True
    __table_args__: Any = NEVER_REUSED
    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class NamedRow(NumberedRow):
    __abstract__ = True
    name: Mapped[str] = mapped_column(unique=True)


class IdentityRow(Row):
    """The only row of its table. A restore keeps `service`, and gives a new `database`."""

    __tablename__ = "identity"
    service: Mapped[str] = mapped_column(primary_key=True)
    database: Mapped[str]


class JournalRow(Row):
    """An entry of the consent journal that this database has applied."""

    __tablename__ = "journal"
    name: Mapped[str] = mapped_column(primary_key=True)
    entry: Mapped[Document]


class DatasetRow(NamedRow):
    __tablename__ = "datasets"
    kind: Mapped[Kind]
    scale: Mapped[tuple[float, float] | None] = mapped_column(Json)
    currency: Mapped[str | None]
    locale: Mapped[str | None]
    time_zone: Mapped[str | None]
    salt: Mapped[bytes]
    revision: Mapped[int] = mapped_column(default=0)
    counts: Mapped[Document | None]  # of this revision; null until a request counts them
    # The revision of the last erasure or lifted suppression. Earlier revisions no longer read as they did.
    rewritten_at: Mapped[int] = mapped_column(server_default="0")


class IdRow(Row):
    """Maps the shop's id of a customer or item to the key that bulk tables hold. Rules and flyers hold ids."""

    __abstract__ = True
    key: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)
    dataset_id: Mapped[DatasetId]
    digest: Mapped[bytes]  # rows are found by it, so that a suppression can outlive the id
    id: Mapped[str | None]  # null once erased


class CustomerRow(IdRow):
    __tablename__ = "customers"
    __table_args__ = (
        UniqueConstraint("dataset_id", "digest"),
        Index(None, "same_as", sqlite_where=IS_ALIAS, postgresql_where=IS_ALIAS),
        Index(None, "dataset_id", "key", sqlite_where=IS_SUPPRESSED, postgresql_where=IS_SUPPRESSED),
        NEVER_REUSED,
    )
    suppressed_at: Mapped[int | None]
    erased_at: Mapped[int | None]
    same_as: Mapped[int | None]  # the customer's main key, if schema 0001 stored this spelling of the id apart


class ItemRow(IdRow):
    __tablename__ = "items"
    __table_args__ = (UniqueConstraint("dataset_id", "digest"), NEVER_REUSED)


class ImportRow(NumberedRow):
    """A change to one table of a dataset: a file, a post, or the undoing of either."""

    __tablename__ = "imports"
    __table_args__ = (
        UniqueConstraint("dataset_id", "idempotency_key"),
        Index(None, "dataset_id", "replaces"),
        Index(None, "dataset_id", "table_name", "shown_at"),
        NEVER_REUSED,
    )
    dataset_id: Mapped[int | None] = mapped_column(ForeignKey("datasets.id", ondelete="SET NULL"))
    table_name: Mapped[str]
    token: Mapped[str | None]  # of the job that is still writing it
    shown_at: Mapped[int | None]  # its rows count in the revisions from shown_at up to, not including, hidden_at
    hidden_at: Mapped[int | None]
    sweep_after: Mapped[float | None]
    replaces: Mapped[bool] = mapped_column(default=False)  # while it counts, earlier imports of the table do not
    undoable_until: Mapped[float | None]  # if it replaces
    # If it replaces only the interactions of some days: their first and last millisecond.
    starts: Mapped[int | None] = mapped_column(BigInteger)
    ends: Mapped[int | None] = mapped_column(BigInteger)
    undoes: Mapped[int | None]  # an import of interactions
    periods: Mapped[list[int]] = mapped_column(Json, server_default="[]")  # those in which it wrote interactions
    row_count: Mapped[int] = mapped_column(default=0)
    extra_columns: Mapped[list[str]] = mapped_column(default=[])
    fingerprint: Mapped[str | None]
    idempotency_key: Mapped[str | None]
    report: Mapped[Document | None]
    created_at: Mapped[float]


class GenerationRow(NumberedRow):
    """A dataset's interactions since it was created, or since an import replaced them all."""

    __tablename__ = "generations"
    dataset_id: Mapped[int | None] = mapped_column(ForeignKey("datasets.id", ondelete="SET NULL"), index=True)
    import_id: Mapped[int | None] = mapped_column(ForeignKey("imports.id"))
    # Each period that has had rows, with the lowest and highest serial number of its orders, if it has any.
    periods: Mapped[dict[str, list[int] | None]] = mapped_column(Json, server_default="{}")
    columns: Mapped[list[str]] = mapped_column(server_default="[]")  # the `extra_columns` of its imports


class BatchRow(NumberedRow):
    """The attributes that an import wrote in one transaction."""

    __tablename__ = "batches"
    import_id: Mapped[int] = mapped_column(ForeignKey("imports.id", ondelete="CASCADE"), index=True)


class PictureRow(Row):
    __tablename__ = "pictures"
    dataset_id: Mapped[DatasetId] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)  # as it was uploaded
    file: Mapped[str]  # a digest of its content, which is its name in the file store


class PictureFileRow(Row):
    """A picture's file that this database wrote. It prunes no others, which may be from a later state of it."""

    __tablename__ = "picture_files"
    file: Mapped[str] = mapped_column(primary_key=True)


class SubjectRow(NamedRow):
    """A campaign or classifier: named settings that a job turns into a result, on request or on a schedule."""

    __abstract__ = True
    job_kinds: ClassVar[tuple[str, ...]]  # the first makes its result
    dataset_id: Mapped[DatasetId] = mapped_column(index=True)
    settings: Mapped[Document]
    next_run_at: Mapped[float | None]
    built_from: Mapped[str | None]  # a digest of the revision and settings behind the newest result


class CampaignRow(SubjectRow):
    __tablename__ = "campaigns"
    job_kinds = ("edition", "backtest")
    dataset: Mapped[DatasetRow] = relationship(lazy="joined", viewonly=True)
    revision: Mapped[int] = mapped_column(server_default="0")  # rises whenever its settings are saved
    live_edition_id: Mapped[int | None]
    editions_made: Mapped[int] = mapped_column(default=0)
    sold_out: Mapped[list[str]] = mapped_column(server_default="[]")  # kept off its flyers until they are released


class EditionRow(NumberedRow):
    """One that is being built or has been retired has no number, and one of a deleted campaign has no campaign.

    Only the build job and pruning load those, so the types leave that out.
    """

    __tablename__ = "editions"
    __table_args__ = (UniqueConstraint("campaign_id", "number"), NEVER_REUSED)
    campaign_id: Mapped[int | None] = mapped_column(ForeignKey("campaigns.id", ondelete="SET NULL"), index=True)
    campaign: Mapped[CampaignRow] = relationship(lazy="joined", viewonly=True)
    uid: Mapped[str]  # names its files and cache entries
    token: Mapped[str | None]  # of the job that is still writing it
    number: Mapped[int] = mapped_column(nullable=True)
    revision: Mapped[int] = mapped_column(default=0)  # rises when its flyers, members or lock change
    dataset_revision: Mapped[int]
    settings: Mapped[Document]
    summary: Mapped[Document]
    fallback_group: Mapped[int]
    locked: Mapped[bool] = mapped_column(default=False)
    locked_at: Mapped[int | None]  # the dataset's revision, whose names and addresses a locked edition keeps
    confirmed_prices: Mapped[Document | None]  # by item, of those that were read off receipts
    sold_out: Mapped[list[str]] = mapped_column(default=[])
    created_at: Mapped[float]
    exported_at: Mapped[float | None]

    @property
    def cache_space(self) -> str:
        return f"{self.uid}:{self.revision}"


class LockedPictureRow(Row):
    """One of the pictures that the dataset had when the edition was locked."""

    __tablename__ = "locked_pictures"
    edition_id: Mapped[EditionId]
    name: Mapped[str] = mapped_column(primary_key=True)
    file: Mapped[str]


class HandoverRow(NumberedRow):
    """An edition's flyers and layout as they were when a printer's file was downloaded."""

    __tablename__ = "handovers"
    __table_args__ = (UniqueConstraint("edition_id", "number"), NEVER_REUSED)
    edition_id: Mapped[int] = mapped_column(ForeignKey("editions.id", ondelete="CASCADE"))
    number: Mapped[int]
    digest: Mapped[str]
    customers_at: Mapped[int]  # the dataset's revision, whose names and addresses it had
    content: Mapped[Document]
    created_at: Mapped[float]


class HandedPictureRow(Row):
    __tablename__ = "handed_pictures"
    handover_id: Mapped[int] = mapped_column(ForeignKey("handovers.id", ondelete="CASCADE"), primary_key=True)
    item: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    file: Mapped[str]


class StoredItem(TypedDict):
    item: str
    score: float
    attributes: dict[str, str]
    inferred: list[str]
    printed: NotRequired[dict[str, str]]  # its prices as the flyer shows them; stored only once it is locked


class FlyerRow(Row):
    __tablename__ = "flyers"
    edition_id: Mapped[EditionId]
    group: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    group_index: Mapped[int]  # its row in the edition's arrays
    arm: Mapped[str]
    version: Mapped[str]
    print_run: Mapped[int]
    items: Mapped[list[StoredItem]] = mapped_column(Json)
    profile: Mapped[Document]

    @property
    def item_ids(self) -> list[str]:
        return [each["item"] for each in self.items]


class ClassifierRow(SubjectRow):
    __tablename__ = "classifiers"
    job_kinds = ("training", "refit")
    dataset: Mapped[DatasetRow] = relationship(lazy="joined", viewonly=True)
    model_uid: Mapped[str | None]
    version: Mapped[int] = mapped_column(default=0)
    trained: Mapped[Document | None]  # the settings and recipe of the stored model
    report: Mapped[Document | None] = mapped_column(deferred=True)


class JobRow(NumberedRow):
    __tablename__ = "jobs"
    uid: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    dataset_id: Mapped[DatasetId] = mapped_column(index=True)
    subject: Mapped[str]  # the name of the dataset, campaign or classifier
    subject_deleted: Mapped[bool] = mapped_column(server_default=false())  # the name may now be another's
    arguments: Mapped[Document]
    state: Mapped[str] = mapped_column(index=True)
    progress: Mapped[float] = mapped_column(default=0)
    stage: Mapped[str | None]
    result: Mapped[Document | None]
    error: Mapped[str | None]
    attempts: Mapped[int] = mapped_column(default=0)
    revision: Mapped[int | None]  # of the dataset, when the job was claimed
    token: Mapped[str | None]
    lease_until: Mapped[float | None]
    sent_at: Mapped[float | None]
    created_at: Mapped[float]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]


class NotificationRow(NumberedRow):
    """An event that is still to be sent to the operator's URL."""

    __tablename__ = "notifications"
    uid: Mapped[str]
    body: Mapped[Document]
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[float]


class PartRow(NumberedRow):
    __tablename__ = "job_parts"
    owner: Mapped[str] = mapped_column(index=True)
    arguments: Mapped[Document]
    result: Mapped[Document | None]
    lease_until: Mapped[float] = mapped_column(default=0)


class ProcessRow(Row):
    __tablename__ = "workers"
    name: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[float]
    role: Mapped[str] = mapped_column(server_default="worker")  # or "scheduler"


class ReaderKeyRow(NumberedRow):
    __tablename__ = "keys"
    name: Mapped[str]
    digest: Mapped[bytes] = mapped_column(unique=True)
    campaigns: Mapped[list[str] | None]  # null for all
    classifiers: Mapped[list[str] | None]
    created_at: Mapped[float]
    revoked_at: Mapped[float | None]


class SignInRow(Row):
    """A browser that is signed in to the console."""

    __tablename__ = "sign_ins"
    digest: Mapped[bytes] = mapped_column(primary_key=True)
    expires_at: Mapped[float]


def _bulk(name: str, primary_key: list[str], *columns: Column[Any]) -> Table:
    """A table with one index, and no foreign keys to check on each insert."""
    leading = [Column(part, Integer, primary_key=True, autoincrement=False) for part in primary_key]
    return Table(name, metadata, *leading, *columns, sqlite_with_rowid=False)


# In the order of this key, one day's import, one period's sales and a range of customers each lie together.
interactions = _bulk(
    "interactions",
    ["generation_id", "period", "customer_key", "item_key", "added_by", "line"],
    Column("removed_by", Integer),  # like `added_by`, an import's id. The row counts from the one until the other
    Column("import_id", Integer),  # if the row is an original: a line as that import had it
    Column("value", Double, nullable=False),
    Column("timestamp", BigInteger),
    Column("price", Double),
    Column("amount", Double),
    Column("order", Text),
    Column("title", Text),
    Column("extra", Text),  # a JSON object of text
    Column("post", Integer),  # 1 if it was posted, 2 if with an Idempotency-Key
    Column("fingerprint", BigInteger),  # of its file, if it has neither a time nor an order number
    Column("cancelled", Integer),  # 1 if it only takes back the item's lines on its order. It never counts itself
)
tallies = Table(
    "tallies",
    metadata,
    Column("generation_id", Integer, primary_key=True, autoincrement=False),
    Column("subject", Text, primary_key=True),
    Column("key", Integer, primary_key=True, autoincrement=False),
    Column("lines", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)
# The batch comes first in the primary key, so that every insert is an append, however large the table.
attributes = _bulk(
    "attributes", ["batch_id", "owner_key", "line"], Column("extra", Text), Column("timestamp", BigInteger)
)
members = _bulk(
    "members",
    ["edition_id", "customer_key"],
    Column("user_index", Integer, nullable=False),  # the customer's row in the edition's model
    Column("group", Integer),  # null for a customer who gets no flyer
    Column("arm", Text),  # null for a customer whom the rules leave out
    Column("fallback", Boolean, nullable=False),  # with no arm: they have no address, but lookups give them a flyer
    Column("addressee_key", Integer),  # who gets their household's piece, if not they themselves
    Column("expected_spend", Double),  # an addressee's household's, in no fixed unit
)
