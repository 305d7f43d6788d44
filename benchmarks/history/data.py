"""Makes a large history, by playing some real episodes and copying them in SQL with their whole trajectories.

Blocks of 10,000 episodes alternate between evaluation and training, and five agents take turns. Each agent's
evaluations alternate between one fixed suite of 2,500 seeds and new seeds. A training episode has a seed of its own,
except that one agent plays groups of eight. So a million episodes have about 700,000 scenarios.
"""

import os

from opsgym.settings import Settings
from opsgym_storage.analytics.rollups.folding import fold
from opsgym_storage.sql.database import Database
from opsgym_storage.sql.filters import LISTS
from opsgym_storage.sql.tables import episodes, evaluations, marks
from tests.support.api import Api
from tests.support.deployment import Deployment

BLOCK = 10_000
_TEMPLATES = 6  # of each task and policy
_TASKS = 4  # of logistics, which the evaluations play. Training also plays triage

# What is known of copy number n. The two best agents are equally good, so their gap is a close call.
_FACTS = f"""
    SELECT n, n / {BLOCK} AS block, mod(n, {BLOCK}) AS place, mod(n / {BLOCK}, 2) = 0 AS is_evaluated,
        mod(n / {BLOCK} / 2, 5) AS agent, n / {BLOCK} / 10 AS round, abs(hashint4(n)::bigint) AS chance
    FROM generate_series(0, %(size)s - 1) AS n
"""
_IS_SUITE = "(f.is_evaluated AND mod(f.round, 2) = 0)"
_TEMPLATE = f"""
    SELECT * FROM templates
    WHERE task_number = mod(f.n, CASE WHEN f.is_evaluated THEN {_TASKS} ELSE {_TASKS + 1} END)
        AND seed = mod(f.chance, {_TEMPLATES}) AND agent = CASE
            WHEN NOT {_IS_SUITE} AND mod(f.chance, 101) = 0 THEN 'errored'
            WHEN mod(f.chance, 97) < 20 * least(f.agent, 3) THEN 'reference'
            WHEN mod(f.chance, 89) < 60 THEN 'baseline' ELSE 'random'
        END
"""
_COPIES = f"FROM ({_FACTS}) AS f, LATERAL ({_TEMPLATE} OFFSET 0) AS t"
_ENDED = "timestamptz '2026-01-01Z' + n * interval '10 s'"
# How a copy differs from the real episode t that it is made from.
_COPY = {
    "id": "md5(n::text)",
    "seed": f"""CASE
        WHEN is_evaluated THEN mod(round, 2) * round * {BLOCK} + place / {_TASKS}
        WHEN place < 200 THEN 7
        ELSE abs(hashint8extended(CASE f.agent WHEN 0 THEN n / {8 * (_TASKS + 1)} ELSE n END, 0)) >> 10
    END""",
    "agent": "'agent' || f.agent",
    "split": "CASE WHEN is_evaluated THEN 'test' ELSE 'train' END",
    "evaluation": "CASE WHEN is_evaluated THEN 'e' || block END",
    "setup": "CASE WHEN is_evaluated THEN 'usual' END",
    "parent": "CASE WHEN block = 1 AND place < 400 THEN 'forked' END",
    "tags": "json_build_array('run' || block)",
    "created_at": _ENDED,
    "ended_at": _ENDED,
}


def database_of(stack: Deployment) -> Database:
    return Database(Settings(database_url=stack.variables("migrate")["OPSGYM_DATABASE_URL"]))


def fold_all(database: Database) -> None:
    while fold(database):
        pass


def play_templates(stack: Deployment, api: Api) -> None:
    for agent in ("reference", "baseline", "random"):
        for env in ("logistics", "triage"):
            api.finished(api.submit(agent, env=env, episodes=_TEMPLATES))
    for env, task in stack.sql("SELECT DISTINCT env, task FROM episodes"):
        for seed in range(_TEMPLATES):
            lost = api.start(env=env, task=task, seed=seed, agent="errored")
            api.post(f"/v1/episodes/{lost}/end", json={"reason": "errored"})
    api.wait_stored(lost)
    stack["worker"].stop()
    numbered = "SELECT dense_rank() OVER (ORDER BY env, task) - 1 AS task_number, * FROM episodes"
    stack.sql(f"CREATE TABLE templates AS {numbered}; CREATE INDEX ON templates (task_number, agent, seed)")


def fill(stack: Deployment, size: int) -> None:
    """Replace the episodes with copies. They are left in the log of changes, as after a migration."""
    stack.sql("TRUNCATE episodes, marks; TRUNCATE changes, rollups, scenarios, attempts")
    for table in (
        "episodes",
        "marks",
    ):  # reads are the same without the log, and the copies take half the time and disk
        stack.sql(f"ALTER TABLE {table} SET UNLOGGED")
    indexes = stack.sql("SELECT indexname, indexdef FROM pg_indexes WHERE indexname LIKE 'episodes_by%'")
    for name, _ in indexes:
        stack.sql(f"DROP INDEX {name}")
    stack.sql("ALTER TABLE marks DROP CONSTRAINT marks_pkey")

    own = {"id": "'e' || n", "key": "'e' || n", "total": str(BLOCK), "started": str(BLOCK), "created_at": _ENDED}
    seeds = f"'episodes', {BLOCK // _TASKS}, 'seed', mod(n / 10, 2) * (n / 10) * {BLOCK}"
    own["request"] = f"(request::jsonb || jsonb_build_object({seeds}))::json"
    values = ", ".join(own.get(name, name) for name in evaluations.c.keys())  # noqa: SIM118
    source = "(SELECT * FROM evaluations ORDER BY created_at LIMIT 1) AS first"
    source += f", generate_series(0, {(size - 1) // BLOCK}, 2) AS n"
    stack.sql(f"INSERT INTO evaluations ({', '.join(evaluations.c.keys())}) SELECT {values} FROM {source}")

    copies = _COPIES % {"size": size}
    values = ", ".join(_COPY.get(column.name, f"t.{column.name}") for column in episodes.c)
    stack.sql(f"INSERT INTO episodes ({', '.join(episodes.c.keys())}) SELECT {values} {copies}")
    for kind, column in LISTS.items():
        names = f"{'json_object_keys' if kind == 'cause' else 'json_array_elements_text'}({column.name}) AS name"
        stack.sql(f"INSERT INTO marks SELECT project, '{kind}', name, ended_at, id FROM episodes, {names}")
    mark_key = f"ALTER TABLE marks ADD PRIMARY KEY ({', '.join(marks.primary_key.columns.keys())})"
    for definition in (*(each for _, each in indexes), mark_key):
        stack.sql(f"SET maintenance_work_mem = '1GB'; {definition}")
    stack.sql("VACUUM (ANALYZE, PROCESS_TOAST false) episodes, marks, evaluations")
    os.sync()
