"""Causes, the private split, trials' spending, kinds of tokens, key stamps, judgings, error codes and the views."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_EPISODE_CODES = ("endpoint", "worker", "stopped", "server", "environment", "grader", "caller")
# Earlier evaluations have only the text of their error. The first pattern that matches gives the code.
_EVALUATION_CODES = {
    "It reached its token_cap%": "token_cap_reached",
    "It reached its cost_cap%": "cost_cap_reached",
    "No trial was graded.%": "no_trial_graded",
    "No episode was rated.%": "no_episode_rated",
    "The database refused some of its episodes%": "episodes_set_aside",
    "The model endpoint answered 404%": "endpoint_not_found",
    "The model endpoint answered 405%": "endpoint_not_found",
    "The model endpoint answered %": "endpoint_refused",
    "The variable %, which should hold the model_s key%": "missing_model_key",
    "The worker_s OPSGYM_MODELS has no model%": "unknown_model",
    "It began with %": "model_changed",
    "% has version % of %": "version_mismatch",
    "The model_s endpoint reported no usage%": "usage_unknown",
    "A turn_s cost is unknown%": "cost_unknown",
}


def upgrade() -> None:
    op.add_column("episodes", sa.Column("causes", sa.JSON, nullable=False, server_default="[]"))
    op.add_column("episodes", sa.Column("losses", sa.JSON, nullable=False, server_default="{}"))
    op.add_column("episodes", sa.Column("settlement", sa.Double, nullable=False, server_default="0"))
    for name in ("scenario_key", "secret_id", "player", "error_code"):
        op.add_column("episodes", sa.Column(name, sa.Text))
    for name in ("cached_tokens", "cache_write_tokens", "reasoning_tokens"):
        op.add_column("episodes", sa.Column(name, sa.BigInteger))
    op.add_column("episodes", sa.Column("cost_source", sa.Text))
    op.add_column("trials", sa.Column("tokens", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("trials", sa.Column("cost", sa.Double, nullable=False, server_default="0"))
    op.add_column("trials", sa.Column("replies", sa.JSON))
    op.add_column("keys", sa.Column("stamp", sa.Text))
    for name in ("subject", "rubric", "setup", "error_code"):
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
    _fill_new_columns()
    _replace_views(op.get_bind().dialect.name == "sqlite")


def _fill_new_columns() -> None:
    # A trial that will be played again carries its errored episode's steps, which its evaluation has counted already.
    for column in ("previous", "episode_id"):
        op.execute(f"""
            UPDATE trials SET tokens = coalesce(prompt_tokens + completion_tokens, 0), cost = coalesce(episodes.cost, 0)
            FROM episodes WHERE episodes.id = trials.{column} AND episodes.ending = 'errored'
        """)
    # An errored episode's code is already in its list of errors.
    listed = " ".join(f"WHEN CAST(errors AS text) LIKE '%\"errored:{code}\"%' THEN '{code}'" for code in _EPISODE_CODES)
    op.execute(f"""
        UPDATE episodes SET error_code = CASE {listed} WHEN evaluation IS NULL THEN 'caller' ELSE 'endpoint' END
        WHERE ending = 'errored' OR error <> ''
    """)
    worded = " ".join(f"WHEN error LIKE '{pattern}' THEN '{code}'" for pattern, code in _EVALUATION_CODES.items())
    op.execute(f"UPDATE evaluations SET error_code = CASE {worded} ELSE 'worker_failed' END WHERE error IS NOT NULL")


def _replace_views(is_sqlite: bool) -> None:
    def at(document: str, path: str, kind: str = "text") -> str:
        if is_sqlite:
            return f"json_extract({document}, '$.{path}')"
        return f"CAST({document} #>> '{{{path.replace('.', ',')}}}' AS {kind})"

    elements = "json_each" if is_sqlite else "json_array_elements"
    fork = "(e.parent IS NOT NULL AND (e.setup IS NULL OR e.player IS NOT NULL)) AS fork"
    views = {
        "analysis_episodes": f"""
            SELECT id, project, env, task, split, seed, version, rules, agent, setup, evaluation, trial, parent,
                parent_step, ending, score, CASE WHEN score IS NOT NULL THEN success END AS success,
                step_count, invalid_steps, total_reward, prompt_tokens, completion_tokens, cost, requests, seconds,
                EXISTS (
                    SELECT 1 FROM episodes AS retry
                    WHERE retry.parent = e.id AND retry.setup IS NOT NULL AND retry.player IS NULL
                ) AS retried,
                created_at, ended_at, error, breakdown, tags, tools, errors, config, options, causes, settlement,
                {fork}, error_code
            FROM episodes AS e
        """,
        # Steps are not rewritten. A turn that was stored with no code gets one on reading, here as in `Turn`.
        "analysis_steps": f"""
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
                {at("s.value", "usage.cost", "double precision")} AS cost,
                COALESCE({at("s.value", "turn.error_code")}, CASE WHEN {at("s.value", "turn.error")} <> '' THEN
                    CASE {at("s.value", "turn.finish_reason")} WHEN 'length' THEN 'cut_off_turn'
                    ELSE 'unparsable_turn' END
                END) AS turn_error_code
            FROM episodes AS e, {elements}(e.steps) AS s
        """,
        "analysis_evaluations": f"""
            SELECT id, project, agent, {at("request", "split")} AS split, status, error, total AS trials,
                (SELECT count(score) FROM episodes WHERE evaluation = v.id) AS graded,
                (SELECT count(*) - count(score) FROM episodes WHERE evaluation = v.id) AS errored,
                tokens, cost, {at("request", "system_prompt")} AS system_prompt,
                {at("request", "sampling", "json")} AS sampling, {at("request", "tags", "json")} AS tags,
                created_at, ended_at, error_code
            FROM evaluations AS v WHERE subject IS NULL
        """,
        "analysis_causes": f"""
            SELECT e.id AS episode, e.project, e.env, e.task, e.split, e.seed, e.rules, e.agent, e.setup, {fork},
                e.evaluation,
                COALESCE({at("c.value", "code")}, 'unexplained') AS code,
                {at("c.value", "step", "integer")} AS step,
                {at("c.value", "message")} AS message,
                COALESCE({at("c.value", "lost", "double precision")}, 1 - e.score) AS lost
            FROM episodes AS e LEFT JOIN {elements}(e.causes) AS c ON 1 = 1
            WHERE e.score < 1
        """,
    }
    for name, query in views.items():
        if is_sqlite:
            op.execute(f"DROP VIEW IF EXISTS {name}")
        # Postgres replaces the view in place, which keeps its grants and any view that a user has built on it.
        op.execute(f"{'CREATE' if is_sqlite else 'CREATE OR REPLACE'} VIEW {name} AS {query}")
