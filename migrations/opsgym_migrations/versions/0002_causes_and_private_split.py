"""An episode's causes, settlement, private scenario and play-only key."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("episodes", sa.Column("causes", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("episodes", sa.Column("settlement", sa.Double, nullable=False, server_default="0"))
    for name in ("scenario_key", "secret_id", "player"):
        op.add_column("episodes", sa.Column(name, sa.Text))
