"""A dataset's currency and time zone, cancelled orders, details read off orders, and what was handed to a printer."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("currency", "locale", "time_zone"):
        op.add_column("datasets", sa.Column(name, sa.Text()))
    op.add_column("interactions", sa.Column("cancelled", sa.Integer()))
    op.add_column("attributes", sa.Column("timestamp", sa.BigInteger()))
    op.create_table(
        "handovers",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("edition_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("customers_at", sa.Integer(), nullable=False),
        sa.Column("content", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["edition_id"], ["editions.id"], name="fk_handovers_edition_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_handovers"),
        sa.UniqueConstraint("edition_id", "number", name="uq_handovers_edition_id_number"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "handed_pictures",
        sa.Column("handover_id", sa.Integer(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["handover_id"], ["handovers.id"], name="fk_handed_pictures_handover_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("handover_id", "item", name="pk_handed_pictures"),
    )
