"""Currency and time zone, cancelled orders, details on orders, households, and what was confirmed and handed over."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for name in ("currency", "locale", "time_zone"):
        op.add_column("datasets", sa.Column(name, sa.Text()))
    op.add_column("interactions", sa.Column("cancelled", sa.Integer()))
    op.add_column("attributes", sa.Column("timestamp", sa.BigInteger()))
    op.add_column("members", sa.Column("addressee_key", sa.Integer()))
    op.add_column("members", sa.Column("expected_spend", sa.Double()))
    _name_confirmed_prices()
    _create_handovers()
    suppressed = sa.text("suppressed_at IS NOT NULL")
    op.create_index(
        "ix_customers_dataset_id_key",
        "customers",
        ["dataset_id", "key"],
        sqlite_where=suppressed,
        postgresql_where=suppressed,
    )
    op.create_table(
        "sign_ins",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sign_ins"),
    )
    op.create_table(
        "notifications",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_notifications"),
        sqlite_autoincrement=True,
    )


def _name_confirmed_prices() -> None:
    op.add_column("editions", sa.Column("confirmed_prices", sa.JSON()))
    editions = sa.table(
        "editions",
        sa.column("id"),
        sa.column("prices_confirmed", sa.Boolean()),
        sa.column("confirmed_prices", sa.JSON()),
    )
    flyers, database = sa.table("flyers", sa.column("edition_id"), sa.column("items", sa.JSON())), op.get_bind()
    for edition in database.scalars(sa.select(editions.c.id).where(editions.c.prices_confirmed)).all():
        lists = database.scalars(sa.select(flyers.c["items"]).where(flyers.c.edition_id == edition))
        prices = {
            each["item"]: each["attributes"]["price"]
            for items in lists
            for each in items
            if "price" in each["inferred"]
        }
        database.execute(sa.update(editions).where(editions.c.id == edition).values(confirmed_prices=prices))
    op.drop_column("editions", "prices_confirmed")


def _create_handovers() -> None:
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
