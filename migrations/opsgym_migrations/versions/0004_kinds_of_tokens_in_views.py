"""The views of episodes and steps gain the kinds of tokens and the source of the cost, as their last columns."""

from alembic import op

revision = "0004"
down_revision = "0003"

_COLUMNS = {
    "cached_tokens": "bigint",
    "cache_write_tokens": "bigint",
    "reasoning_tokens": "bigint",
    "cost_source": "text",
}


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"

    def at(path: str, kind: str = "text") -> str:
        if is_sqlite:
            return f"json_extract(s.value, '$.{path}')"
        return f"CAST(s.value #>> '{{{path.replace('.', ',')}}}' AS {kind})"

    of_step = ", ".join(f"{at('usage.' + name, kind)} AS {name}" for name, kind in _COLUMNS.items())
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
                (e.parent IS NOT NULL AND (e.setup IS NULL OR e.player IS NOT NULL)) AS fork, error_code,
                {", ".join(_COLUMNS)}
            FROM episodes AS e
        """,
        "analysis_steps": f"""
            SELECT e.id AS episode, e.project, e.env, e.task, e.agent, e.evaluation,
                {at("step", "integer")} AS step,
                {at("step", "integer")} <= COALESCE(e.parent_step, 0) AS inherited,
                {at("action", "json")} AS action,
                {at("info.valid", "boolean")} AS valid,
                {at("reward", "double precision")} AS reward,
                {at("info.reward_breakdown", "json")} AS reward_breakdown,
                {at("info.explanation")} AS explanation,
                {at("done", "boolean")} AS done,
                {at("turn.finish_reason")} AS finish_reason,
                {at("turn.error")} AS turn_error,
                {at("usage.prompt_tokens", "bigint")} AS prompt_tokens,
                {at("usage.completion_tokens", "bigint")} AS completion_tokens,
                {at("usage.cost", "double precision")} AS cost,
                COALESCE({at("turn.error_code")}, CASE WHEN {at("turn.error")} <> '' THEN
                    CASE {at("turn.finish_reason")} WHEN 'length' THEN 'cut_off_turn' ELSE 'unparsable_turn' END
                END) AS turn_error_code,
                {of_step}
            FROM episodes AS e, {"json_each" if is_sqlite else "json_array_elements"}(e.steps) AS s
        """,
    }
    for name, query in views.items():
        if is_sqlite:
            op.execute(f"DROP VIEW {name}")
        # Postgres replaces the view in place, which keeps its grants and any view that a user has built on it.
        op.execute(f"{'CREATE' if is_sqlite else 'CREATE OR REPLACE'} VIEW {name} AS {query}")
