"""Keys, evaluations, trials and episodes."""

import uuid

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    identity = op.create_table("identity", sa.Column("id", sa.Text, primary_key=True))
    op.bulk_insert(identity, [{"id": uuid.uuid4().hex}])

    op.create_table(
        "keys",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("play_only", sa.Boolean, nullable=False),
        sa.Column("rate_limit", sa.Integer),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True)),
    )

    op.create_table(
        "evaluations",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("agent", sa.Text, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("plan", sa.JSON, nullable=False),
        sa.Column("models", sa.JSON, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("cost", sa.Double, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("total", sa.Integer, nullable=False),
        sa.Column("started", sa.Integer, nullable=False),
        sa.Column("served_at", sa.Double, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True)),
        sa.UniqueConstraint("project", "key", name="one_evaluation_for_each_key"),
    )
    op.create_index("evaluations_by_status", "evaluations", ["status"])
    op.create_index("evaluations_by_time", "evaluations", ["project", "created_at", "id"])

    op.create_table(
        "trials",
        sa.Column("episode_id", sa.Text, primary_key=True),
        sa.Column("evaluation", sa.Text, sa.ForeignKey("evaluations.id"), nullable=False),
        sa.Column("part", sa.Integer, nullable=False),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("trial", sa.Integer, nullable=False),
        sa.Column("previous", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("lease", sa.Integer, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("deadline", sa.Double, nullable=False),
        sa.UniqueConstraint("evaluation", "part", "seed", "trial", name="one_row_for_each_trial"),
    )
    op.create_index("trials_by_status", "trials", ["status", "evaluation"])

    op.create_table(
        "episodes",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("env", sa.Text, nullable=False),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("split", sa.Text, nullable=False),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("agent", sa.Text),
        sa.Column("evaluation", sa.Text),
        sa.Column("trial", sa.Integer),
        sa.Column("label", sa.Text),
        sa.Column("parent", sa.Text),
        sa.Column("parent_step", sa.Integer),
        sa.Column("step_count", sa.Integer, nullable=False),
        sa.Column("invalid_steps", sa.Integer, nullable=False),
        sa.Column("last_reward", sa.Double, nullable=False),
        sa.Column("total_reward", sa.Double, nullable=False),
        sa.Column("ending", sa.Text, nullable=False),
        sa.Column("score", sa.Double),
        sa.Column("success", sa.Boolean, nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger),
        sa.Column("completion_tokens", sa.BigInteger),
        sa.Column("cost", sa.Double),
        sa.Column("requests", sa.BigInteger),
        sa.Column("seconds", sa.Double),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("breakdown", sa.JSON, nullable=False),
        sa.Column("tags", sa.JSON, nullable=False),
        sa.Column("config", sa.JSON, nullable=False),
        sa.Column("options", sa.JSON, nullable=False),
        sa.Column("first_observation", sa.JSON, nullable=False),
        sa.Column("steps", sa.JSON, nullable=False),
        sa.Column("state", sa.JSON, nullable=False),
    )
    op.create_index("episodes_by_time", "episodes", ["project", "ended_at", "id"])
    op.create_index("episodes_by_task", "episodes", ["project", "env", "task", "ended_at", "id"])
    op.create_index("episodes_by_agent", "episodes", ["project", "agent", "ended_at", "id"])
    op.create_index("episodes_by_evaluation", "episodes", ["evaluation", "ended_at", "id"])
    op.create_index("episodes_by_parent", "episodes", ["parent"])
