"""What each trial has spent, and the replies that it has paid for and not yet stored."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# A trial that will be played again carries its errored episode's steps, which its evaluation has counted already.
_COUNT_ERRORED = """
    UPDATE trials SET tokens = coalesce(prompt_tokens + completion_tokens, 0), cost = coalesce(episodes.cost, 0)
    FROM episodes WHERE episodes.id = trials.{} AND episodes.ending = 'errored'
"""


def upgrade() -> None:
    op.add_column("trials", sa.Column("tokens", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("trials", sa.Column("cost", sa.Double, nullable=False, server_default="0"))
    op.add_column("trials", sa.Column("replies", sa.JSON))
    for column in ("previous", "episode_id"):
        op.execute(_COUNT_ERRORED.format(column))
