"""Rollups of the episodes, and the triggers that log each change for them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_GROUP = ("project", "env", "rules", "split", "agent", "setup", "task", "evaluation")
_TOKENS = ("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
_LOGGED: dict[str, Any] = {
    **dict.fromkeys((*_GROUP, "id", "parent", "player", "ending", "cost_source"), sa.Text),
    **dict.fromkeys(("seed", *_TOKENS, "requests"), sa.BigInteger),
    **dict.fromkeys(("step_count", "invalid_steps"), sa.Integer),
    **dict.fromkeys(("score", "cost", "seconds"), sa.Double),
    **dict.fromkeys(("breakdown", "errors", "losses"), sa.JSON),
    "success": sa.Boolean,
}


def upgrade() -> None:
    op.create_table(
        "changes",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("sign", sa.Integer, nullable=False),
        *(sa.Column(name, kind) for name, kind in _LOGGED.items()),
    )
    op.create_table(
        "rollups",
        sa.Column("id", sa.Uuid, primary_key=True),
        *(sa.Column(name, sa.Text) for name in _GROUP),
        sa.Column("fork", sa.Boolean, nullable=False),
        sa.Column("episodes", sa.BigInteger, nullable=False),
        sa.Column("totals", sa.JSON, nullable=False),
    )
    op.create_index("rollups_by_evaluation", "rollups", ["project", "evaluation"])
    attempt = {"evaluation": sa.Text, "graded": sa.Integer, "finished": sa.Boolean}
    attempt |= {"score": sa.Double, "success": sa.Double}
    for table, columns in (("scenarios", {"state": sa.JSON}), ("attempts", attempt)):
        op.create_table(
            table,
            sa.Column("rollup", sa.Uuid, primary_key=True),
            sa.Column("seed", sa.BigInteger, primary_key=True),
            *(sa.Column(name, kind, nullable=False) for name, kind in columns.items()),
            sqlite_with_rowid=False,
        )
    for name, table, indexed in (
        ("episodes_by_entrant", "episodes", ["setup", "agent", "seed"]),
        ("trials_by_previous", "trials", ["previous"]),
    ):
        is_set = sa.text(f"{indexed[0]} IS NOT NULL")
        op.create_index(name, table, indexed, postgresql_where=is_set, sqlite_where=is_set)
    if op.get_bind().dialect.name == "sqlite":
        _sqlite_triggers()
    else:
        _postgres_triggers()
    # Workers fold these in afterwards, so the migration holds its locks only briefly.
    op.execute(_log(1, "episodes", "FROM episodes"))


def _log(sign: int, row: str, source: str = "") -> str:
    values = ", ".join(f"{row}.{name}" for name in _LOGGED)
    return f"INSERT INTO changes (sign, {', '.join(_LOGGED)}) SELECT {sign}, {values} {source};"


# A deleted evaluation leaves the leaderboard at once, together with the episodes that its resumes replaced.
_ON_EVALUATION = _log(0, "episodes", "FROM episodes WHERE episodes.evaluation = OLD.id")
_ON_RETRY = _log(0, "episodes", "FROM episodes WHERE episodes.id = OLD.previous")
_EVALUATION_DELETED = "AFTER DELETE ON evaluations FOR EACH ROW"
_RETRY_DELETED = "AFTER DELETE ON trials FOR EACH ROW WHEN (OLD.previous IS NOT NULL)"


def _sqlite_triggers() -> None:
    added, removed = _log(1, "NEW"), _log(-1, "OLD")
    for name, event, body in (
        ("log_insert", "AFTER INSERT ON episodes", added),
        ("log_update", "AFTER UPDATE ON episodes", removed + added),
        ("log_delete", "AFTER DELETE ON episodes", removed),
        ("log_evaluation", _EVALUATION_DELETED, _ON_EVALUATION),
        ("log_retry", _RETRY_DELETED, _ON_RETRY),
    ):
        op.execute(f"CREATE TRIGGER {name} {event} BEGIN {body} END")


def _postgres_triggers() -> None:
    added, removed = _log(1, "added", "FROM added"), _log(-1, "removed", "FROM removed")
    for name, event, body in (
        ("log_insert", "AFTER INSERT ON episodes REFERENCING NEW TABLE AS added", added),
        ("log_update", "AFTER UPDATE ON episodes REFERENCING OLD TABLE AS removed NEW TABLE AS added", removed + added),
        ("log_delete", "AFTER DELETE ON episodes REFERENCING OLD TABLE AS removed", removed),
        ("log_truncate", "BEFORE TRUNCATE ON episodes", _log(-1, "episodes", "FROM episodes")),
        ("log_evaluation", _EVALUATION_DELETED, _ON_EVALUATION),
        ("log_retry", _RETRY_DELETED, _ON_RETRY),
    ):
        op.execute(f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NULL; END $$")
        op.execute(f"CREATE TRIGGER {name} {event} EXECUTE FUNCTION {name}()")
