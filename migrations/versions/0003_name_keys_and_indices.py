"""Give columns the glossary's names, and count a campaign's changes."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

RENAMED = {
    "customers": {"id": "key", "name": "id"},
    "items": {"id": "key", "name": "id"},
    "interactions": {"customer_id": "customer_key", "item_id": "item_key"},
    "attributes": {"owner_id": "owner_key"},
    "members": {"customer_id": "customer_key", "position": "user_index", "label": "group"},
    "flyers": {"label": "group", "position": "group_index", "entries": "items"},
}


def upgrade() -> None:
    for table, columns in RENAMED.items():
        for old, new in columns.items():
            op.execute(f'ALTER TABLE {table} RENAME COLUMN "{old}" TO "{new}"')
    op.add_column("campaigns", sa.Column("revision", sa.Integer(), nullable=False, server_default="0"))
