"""A stamp on each key, by which a restored row is told from one that was written in place."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("keys", sa.Column("stamp", sa.Text))
