"""A code beside each episode's and evaluation's error, and the new columns of the views."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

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
    for table in ("episodes", "evaluations"):
        op.add_column(table, sa.Column("error_code", sa.Text))
    # An errored episode's code is already in its list of errors.
    listed = " ".join(f"WHEN CAST(errors AS text) LIKE '%\"errored:{code}\"%' THEN '{code}'" for code in _EPISODE_CODES)
    op.execute(f"""
        UPDATE episodes SET error_code = CASE {listed} WHEN evaluation IS NULL THEN 'caller' ELSE 'endpoint' END
        WHERE ending = 'errored' OR error <> ''
    """)
    worded = " ".join(f"WHEN error LIKE '{pattern}' THEN '{code}'" for pattern, code in _EVALUATION_CODES.items())
    op.execute(f"UPDATE evaluations SET error_code = CASE {worded} ELSE 'worker_failed' END WHERE error IS NOT NULL")
    _replace_views(op.get_bind().dialect.name == "sqlite")


def _replace_views(is_sqlite: bool) -> None:
    def at(document: str, path: str, kind: str = "text") -> str:
        if is_sqlite:
            return f"json_extract({document}, '$.{path}')"
        return f"CAST({document} #>> '{{{path.replace('.', ',')}}}' AS {kind})"

    views = {
        "analysis_episodes": """
            SELECT id, project, env, task, split, seed, version, rules, agent, setup, evaluation, trial, parent,
                parent_step, ending, score, CASE WHEN score IS NOT NULL THEN success END AS success,
                step_count, invalid_steps, total_reward, prompt_tokens, completion_tokens, cost, requests, seconds,
                EXISTS (
                    SELECT 1 FROM episodes AS retry
                    WHERE retry.parent = e.id AND retry.setup IS NOT NULL AND retry.player IS NULL
                ) AS retried,
                created_at, ended_at, error, breakdown, tags, tools, errors, config, options, causes, settlement,
                (e.parent IS NOT NULL AND (e.setup IS NULL OR e.player IS NOT NULL)) AS fork, error_code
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
            FROM episodes AS e, {"json_each" if is_sqlite else "json_array_elements"}(e.steps) AS s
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
    }
    for name, query in views.items():
        if is_sqlite:
            op.execute(f"DROP VIEW {name}")
        # Postgres replaces the view in place, which keeps its grants and any view that a user has built on it.
        op.execute(f"{'CREATE' if is_sqlite else 'CREATE OR REPLACE'} VIEW {name} AS {query}")
