"""Each episode's lost score by cause, and the causes and the settlement in the views."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_FORK = "(e.parent IS NOT NULL AND (e.setup IS NULL OR e.player IS NOT NULL)) AS fork"
_IS_RETRY = "retry.parent = e.id AND retry.setup IS NOT NULL AND retry.player IS NULL"


def upgrade() -> None:
    op.add_column("episodes", sa.Column("losses", sa.JSON, nullable=False, server_default="{}"))
    is_sqlite = op.get_bind().dialect.name == "sqlite"

    def field(name: str, kind: str = "text") -> str:
        return f"json_extract(c.value, '$.{name}')" if is_sqlite else f"CAST(c.value ->> '{name}' AS {kind})"

    # Postgres replaces the view in place, which keeps its grants and any view that a user has built on it.
    if is_sqlite:
        op.execute("DROP VIEW analysis_episodes")
    op.execute(f"""
        {"CREATE" if is_sqlite else "CREATE OR REPLACE"} VIEW analysis_episodes AS
        SELECT id, project, env, task, split, seed, version, rules, agent, setup, evaluation, trial, parent,
            parent_step, ending, score, CASE WHEN score IS NOT NULL THEN success END AS success,
            step_count, invalid_steps, total_reward, prompt_tokens, completion_tokens, cost, requests, seconds,
            EXISTS (SELECT 1 FROM episodes AS retry WHERE {_IS_RETRY}) AS retried,
            created_at, ended_at, error, breakdown, tags, tools, errors, config, options, causes, settlement, {_FORK}
        FROM episodes AS e
    """)
    op.execute(f"""
        CREATE VIEW analysis_causes AS
        SELECT e.id AS episode, e.project, e.env, e.task, e.split, e.seed, e.rules, e.agent, e.setup, {_FORK},
            e.evaluation,
            COALESCE({field("code")}, 'unexplained') AS code,
            {field("step", "integer")} AS step,
            {field("message")} AS message,
            COALESCE({field("lost", "double precision")}, 1 - e.score) AS lost
        FROM episodes AS e LEFT JOIN {"json_each" if is_sqlite else "json_array_elements"}(e.causes) AS c ON 1 = 1
        WHERE e.score < 1
    """)
