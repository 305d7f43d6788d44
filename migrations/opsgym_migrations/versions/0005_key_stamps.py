"""A stamp on each key, which shows whether its row was restored from a backup."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("keys", sa.Column("stamp", sa.Text))
