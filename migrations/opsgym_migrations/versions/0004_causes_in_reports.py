"""Each episode's lost score by cause, and a view of the causes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_FORK = "(e.parent IS NOT NULL AND (e.setup IS NULL OR e.player IS NOT NULL)) AS fork"


def upgrade() -> None:
    op.add_column("episodes", sa.Column("losses", sa.JSON, nullable=False, server_default="{}"))
    is_sqlite = op.get_bind().dialect.name == "sqlite"

    def field(name: str, kind: str = "text") -> str:
        return f"json_extract(c.value, '$.{name}')" if is_sqlite else f"CAST(c.value ->> '{name}' AS {kind})"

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
