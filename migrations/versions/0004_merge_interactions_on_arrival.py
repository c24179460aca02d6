"""Make the tables for interactions that are merged as they arrive.

The old rows are only set aside here. `flyerkit migrate` then merges them in, in steps that can be resumed.
"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.rename_table("interactions", "unmerged_interactions")
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER INDEX pk_interactions RENAME TO pk_unmerged_interactions")
    for name, kind in (("starts", sa.BigInteger()), ("ends", sa.BigInteger()), ("undoes", sa.Integer())):
        op.add_column("imports", sa.Column(name, kind))
    op.add_column("imports", sa.Column("periods", sa.JSON(), nullable=False, server_default="[]"))
    op.create_index("ix_imports_dataset_id_table_name_shown_at", "imports", ["dataset_id", "table_name", "shown_at"])
    _create_generations()
    _create_interactions()
    op.create_table(
        "tallies",
        sa.Column("generation_id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("key", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("lines", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("generation_id", "subject", "key", name="pk_tallies"),
        sqlite_with_rowid=False,
    )
    op.execute("UPDATE datasets SET counts = NULL")


def _create_generations() -> None:
    op.create_table(
        "generations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Integer()),
        sa.Column("import_id", sa.Integer()),
        sa.Column("periods", sa.JSON(), nullable=False, server_default="{}"),
        sa.Column("columns", sa.JSON(), nullable=False, server_default="[]"),
        sa.ForeignKeyConstraint(["dataset_id"], ["datasets.id"], name="fk_generations_dataset_id", ondelete="SET NULL"),
        sa.ForeignKeyConstraint(["import_id"], ["imports.id"], name="fk_generations_import_id"),
        sa.PrimaryKeyConstraint("id", name="pk_generations"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_generations_dataset_id", "generations", ["dataset_id"])
    op.execute("INSERT INTO generations (dataset_id) SELECT id FROM datasets")
    replacements = "table_name = 'interactions' AND replaces AND shown_at IS NOT NULL AND hidden_at IS NULL"
    query = f"SELECT dataset_id, id FROM imports WHERE {replacements} AND dataset_id IS NOT NULL ORDER BY shown_at"
    for dataset, number in op.get_bind().execute(sa.text(query)).all():
        op.execute(f"INSERT INTO generations (dataset_id, import_id) VALUES ({dataset}, {number})")


def _create_interactions() -> None:
    key = ["generation_id", "period", "customer_key", "item_key", "added_by", "line"]
    op.create_table(
        "interactions",
        *(sa.Column(name, sa.Integer(), nullable=False, autoincrement=False) for name in key),
        sa.Column("removed_by", sa.Integer()),
        sa.Column("import_id", sa.Integer()),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("timestamp", sa.BigInteger()),
        sa.Column("price", sa.Double()),
        sa.Column("amount", sa.Double()),
        sa.Column("order", sa.Text()),
        sa.Column("title", sa.Text()),
        sa.Column("extra", sa.Text()),
        sa.Column("post", sa.Integer()),
        sa.Column("fingerprint", sa.BigInteger()),
        sa.PrimaryKeyConstraint(*key, name="pk_interactions"),
        sqlite_with_rowid=False,
    )
