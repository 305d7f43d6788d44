"""Each episode's cached, cache-write and reasoning tokens, and the source of its cost."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for name in ("cached_tokens", "cache_write_tokens", "reasoning_tokens"):
        op.add_column("episodes", sa.Column(name, sa.BigInteger))
    op.add_column("episodes", sa.Column("cost_source", sa.Text))
