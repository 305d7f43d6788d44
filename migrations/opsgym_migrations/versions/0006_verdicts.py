"""Judgings, which are rows of `evaluations`, and their verdicts."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for name in ("subject", "rubric", "setup"):
        op.add_column("evaluations", sa.Column(name, sa.Text))
    op.create_index("evaluations_by_subject", "evaluations", ["subject"])
    op.create_table(
        "verdicts",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("episode", "judging")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("judge", "rubric", "setup")),
        *(sa.Column(name, sa.Double) for name in ("tone", "relevance", "honesty")),
        *(sa.Column(name, sa.Text) for name in ("reason", "error")),
        sa.Column("answered", sa.Boolean, nullable=False),
    )
    op.create_index("verdicts_by_judging", "verdicts", ["judging"])
