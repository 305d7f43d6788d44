"""Keys, evaluations, trials and episodes, and the views for analysts."""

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
        sa.Column(
            "evaluation", sa.Text, sa.ForeignKey("evaluations.id", name="trials_of_an_evaluation"), nullable=False
        ),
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
        sa.Column("rules", sa.Text, nullable=False),
        sa.Column("agent", sa.Text),
        sa.Column("setup", sa.Text),
        sa.Column("evaluation", sa.Text),
        sa.Column("trial", sa.Integer),
        sa.Column("label", sa.Text),
        sa.Column("parent", sa.Text),
        sa.Column("parent_step", sa.Integer),
        sa.Column("step_count", sa.Integer, nullable=False),
        sa.Column("steps_size", sa.Integer, nullable=False),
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
        sa.Column("tools", sa.JSON, nullable=False),
        sa.Column("errors", sa.JSON, nullable=False),
        sa.Column("config", sa.JSON, nullable=False),
        sa.Column("options", sa.JSON, nullable=False),
        sa.Column("first_observation", sa.JSON, nullable=False),
        sa.Column("steps", sa.JSON, nullable=False),
        sa.Column("state", sa.JSON, nullable=False),
    )
    _compress_quickly()
    op.create_index("episodes_by_time", "episodes", ["project", "ended_at", "id"])
    for name in ("env", "task", "split", "seed", "agent", "success", "ending"):
        op.create_index(f"episodes_by_{name}", "episodes", ["project", name, "ended_at", "id"])
    op.create_index("episodes_by_score", "episodes", ["project", "score", "id"])
    op.create_index("episodes_by_length", "episodes", ["project", "step_count", "id"])
    for name in ("evaluation", "parent"):
        is_set, columns = sa.text(f"{name} IS NOT NULL"), [name, "ended_at", "id"]
        op.create_index(f"episodes_by_{name}", "episodes", columns, postgresql_where=is_set, sqlite_where=is_set)

    op.create_table(
        "marks",
        sa.Column("project", sa.Text, primary_key=True),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("ended_at", sa.DateTime(timezone=True), primary_key=True),
        sa.Column("episode", sa.Text, primary_key=True),
        sqlite_with_rowid=False,
    )

    _create_views(op.get_bind().dialect.name == "sqlite")


def _compress_quickly() -> None:
    """Postgres's default compression takes most of the time that it spends on storing an episode."""
    has_lz4 = sa.text("SELECT 1 FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)")
    if op.get_bind().dialect.name == "postgresql" and op.get_bind().scalar(has_lz4):
        for column in ("config", "first_observation", "steps", "state"):
            op.execute(f"ALTER TABLE episodes ALTER {column} SET COMPRESSION lz4")


def _create_views(is_sqlite: bool) -> None:
    def at(document: str, path: str, kind: str = "text") -> str:
        if is_sqlite:
            return f"json_extract({document}, '$.{path}')"
        return f"CAST({document} #>> '{{{path.replace('.', ',')}}}' AS {kind})"

    op.execute("""
        CREATE VIEW analysis_episodes AS
        SELECT id, project, env, task, split, seed, version, rules, agent, setup, evaluation, trial, parent,
            parent_step, ending, score, CASE WHEN score IS NOT NULL THEN success END AS success,
            step_count, invalid_steps, total_reward, prompt_tokens, completion_tokens, cost, requests, seconds,
            EXISTS (SELECT 1 FROM episodes AS retry WHERE retry.parent = e.id AND retry.setup IS NOT NULL) AS retried,
            created_at, ended_at, error, breakdown, tags, tools, errors, config, options
        FROM episodes AS e
    """)
    op.execute(f"""
        CREATE VIEW analysis_steps AS
        SELECT e.id AS episode, e.project, e.env, e.task, e.agent, e.evaluation,
            {at("s.value", "step", "integer")} AS step,
            {at("s.value", "step", "integer")} <= COALESCE(e.parent_step, 0) AS inherited,
            {at("s.value", "action", "json")} AS action,
            {at("s.value", "info.valid", "boolean")} AS valid,
            {at("s.value", "reward", "double precision")} AS reward,
            {at("s.value", "info.reward_breakdown", "json")} AS reward_breakdown,
            {at("s.value", "info.explanation")} AS explanation,
            {at("s.value", "done", "boolean")} AS done,
            {at("s.value", "turn.finish_reason")} AS finish_reason,
            {at("s.value", "turn.error")} AS turn_error,
            {at("s.value", "usage.prompt_tokens", "bigint")} AS prompt_tokens,
            {at("s.value", "usage.completion_tokens", "bigint")} AS completion_tokens,
            {at("s.value", "usage.cost", "double precision")} AS cost
        FROM episodes AS e, {"json_each" if is_sqlite else "json_array_elements"}(e.steps) AS s
    """)
    op.execute(f"""
        CREATE VIEW analysis_evaluations AS
        SELECT id, project, agent, {at("request", "split")} AS split, status, error, total AS trials,
            (SELECT count(score) FROM episodes WHERE evaluation = v.id) AS graded,
            (SELECT count(*) - count(score) FROM episodes WHERE evaluation = v.id) AS errored,
            tokens, cost, {at("request", "system_prompt")} AS system_prompt,
            {at("request", "sampling", "json")} AS sampling, {at("request", "tags", "json")} AS tags,
            created_at, ended_at
        FROM evaluations AS v
    """)
