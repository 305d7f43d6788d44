"""Pages, a summary and an export on a large history, through the gateway: python -m benchmarks.history

It starts the deployment that the tests use, plays some real episodes, and copies them in SQL with their whole
trajectories. It needs Linux, for the peak memory, and about 9 GB of disk.
"""

import argparse
import os
import statistics
import subprocess
import time
from contextlib import suppress

from benchmarks.stack import deployment, peak_megabytes
from opsgym_storage.sql.episodes import encode_cursor
from opsgym_storage.sql.filters import LISTS
from opsgym_storage.sql.tables import episodes, evaluations, marks
from tests.support.api import Api, ok
from tests.support.deployment import Deployment
from tests.support.processes import OPSGYM, environment

BLOCK = 10_000  # every other block of episodes is an evaluation
ROUNDS = 40
PAGES = {
    "none": {},
    "env": {"env": "triage"},
    "task": {"env": "logistics", "task": "stockout_crisis"},
    "split": {"split": "test"},
    "seed": {"seed": 7},
    "agent": {"agent": "agent1"},
    "evaluation": {"evaluation": "e0"},
    "parent": {"parent": "forked"},
    "tag": {"tag": "run1"},
    "success": {"success": False},
    "ending": {"ending": "errored"},
    "time": {"after": "2026-01-02", "before": "2026-01-03"},
    "tool": {"tool": "issue_refund"},
    "error": {"error": "invalid_action"},
    "cause": {"cause": "refunded_shippable_order"},
    "score": {"min_score": 0.2, "max_score": 0.6},
    "score, sorted": {"min_score": 0.2, "max_score": 0.6, "sort": "best"},
    "agent and error": {"agent": "agent1", "error": "invalid_action"},
}

# How copy number n differs from the real episode t that it is made from.
_RUN = f"n / {BLOCK}"
COPY = {
    "id": "md5(n::text)",
    "seed": "n %% 250",
    "agent": f"'agent' || {_RUN} %% 10",
    "split": f"CASE {_RUN} %% 2 WHEN 0 THEN 'test' ELSE 'train' END",
    "evaluation": f"CASE {_RUN} %% 2 WHEN 0 THEN 'e' || {_RUN} END",
    "setup": f"CASE {_RUN} %% 2 WHEN 0 THEN 'usual' END",
    "parent": f"CASE WHEN n - {BLOCK} BETWEEN 0 AND 399 THEN 'forked' END",
    "tags": f"json_build_array('run' || {_RUN})",
    "ended_at": "timestamptz '2026-01-01Z' + n * interval '10 s'",
}
COPIES = """
    FROM generate_series(%s::int, %s::int - 1) AS n,
    LATERAL (SELECT * FROM templates WHERE number = n %% (SELECT count(*) FROM templates) OFFSET 0) AS t
"""


def play_templates(stack: Deployment, api: Api) -> None:
    for agent in ("reference", "baseline", "random"):
        api.finished(api.submit(agent, episodes=6))
    api.finished(api.submit("reference", env=["logistics", "triage"], episodes=1))
    api.post(f"/v1/episodes/{(lost := api.start())}/end", json={"reason": "errored"})
    api.wait_stored(lost)
    stack["worker"].stop()
    stack.sql("CREATE TABLE templates AS SELECT row_number() OVER (ORDER BY id) - 1 AS number, * FROM episodes")
    # Reads are the same without the log, and the copies take half the time and disk.
    stack.sql("CREATE INDEX ON templates (number); TRUNCATE episodes, marks")
    for table in ("episodes", "marks"):
        stack.sql(f"ALTER TABLE {table} SET UNLOGGED")


def fill(stack: Deployment, start: int, stop: int) -> None:
    indexes = stack.sql("SELECT indexname, indexdef FROM pg_indexes WHERE indexname LIKE 'episodes_by%'")
    for name, _ in indexes:
        stack.sql(f"DROP INDEX {name}")
    stack.sql("ALTER TABLE marks DROP CONSTRAINT marks_pkey")
    values = ", ".join(COPY.get(column.name, f"t.{column.name}") for column in episodes.c)
    stack.sql(f"INSERT INTO episodes ({', '.join(episodes.c.keys())}) SELECT {values} {COPIES}", start, stop)
    for kind, column in LISTS.items():
        each = "json_object_keys" if kind == "cause" else "json_array_elements_text"
        names = f"{each}({COPY.get(column.name, f't.{column.name}')}) AS name"
        mark = f"project, '{kind}', name, {COPY['ended_at']}, {COPY['id']}"
        stack.sql(f"INSERT INTO marks SELECT {mark} {COPIES}, {names}", start, stop)
    own = {"id": "'e' || n", "key": "'e' || n", "total": str(BLOCK), "started": str(BLOCK)}
    values = ", ".join(own.get(name, name) for name in evaluations.c.keys())  # noqa: SIM118
    widest = "(SELECT * FROM evaluations ORDER BY json_array_length(plan) DESC LIMIT 1) AS widest"
    runs = f"generate_series({start // BLOCK}, {stop // BLOCK - 1}, 2) AS n"
    stack.sql(f"INSERT INTO evaluations ({', '.join(evaluations.c.keys())}) SELECT {values} FROM {widest}, {runs}")
    mark_key = f"ALTER TABLE marks ADD PRIMARY KEY ({', '.join(marks.primary_key.columns.keys())})"
    for definition in (*(each for _, each in indexes), mark_key):
        stack.sql(f"SET maintenance_work_mem = '1GB'; {definition}")
    stack.sql("VACUUM (ANALYZE, PROCESS_TOAST false) episodes, marks, evaluations")
    os.sync()


def deep(api: Api, query: dict) -> dict:
    """The same query, at its last full page."""
    sort = query.get("sort", "newest")
    backwards = {"sort": "worst" if sort == "best" else "oldest", "limit": 101}
    last = ok(api.get("/v1/episodes", params=query | backwards))["items"][100]
    return query | {
        "cursor": encode_cursor(last["grade"]["score"] if sort == "best" else last["ended_at"], last["id"], sort)
    }


def p95s(api: Api, requests: dict) -> dict:
    """In milliseconds. The requests take turns, so a busy moment does not fall on one alone."""
    times = {name: [] for name in requests}
    for _ in range(ROUNDS):
        for name, (path, query) in requests.items():
            started = time.perf_counter()
            response = api.get(path, params=query)
            times[name].append(1000 * (time.perf_counter() - started))
            assert "items" not in (found := ok(response)) or len(found["items"]) == 100, name
    return {name: statistics.quantiles(each, n=20, method="inclusive")[-1] for name, each in times.items()}


def time_pages(api: Api) -> dict:
    places = {"first": lambda api, query: query, "deep": deep}
    requests = {(name, at): ("/v1/episodes", places[at](api, query)) for name, query in PAGES.items() for at in places}
    return p95s(api, requests)


def export(stack: Deployment, layout: str, count: int) -> None:
    command = [OPSGYM, "export", "--format", layout, "--limit", str(count)]
    variables, started, lines, size, peak = environment({"OPSGYM_URL": stack.url}), time.perf_counter(), 0, 0, 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=variables, cwd=stack.folder) as client:
        while chunk := client.stdout.read(1 << 20):
            lines, size = lines + chunk.count(b"\n"), size + len(chunk)
            with suppress(IndexError):  # the client has exited
                peak = peak_megabytes(client.pid)
    assert client.returncode == 0 and (layout == "parquet" or lines == count + (layout == "csv"))
    print(
        f"Export of {count:,} as {layout}: {size / 1e6:,.0f} MB in {time.perf_counter() - started:.0f} s. Peak memory: "
        f"client {peak:.0f} MB, gateway {peak_megabytes(stack['gateway'].child.pid):.0f} MB (target: under 200)"
    )


def measure(stack: Deployment, size: int, exported: int) -> None:
    api, tenth, results = Api(stack.url), size // 10, []
    play_templates(stack, api)
    for start, stop in ((0, tenth), (tenth, size)):
        started = time.perf_counter()
        fill(stack, start, stop)
        [(disk,)] = stack.sql("SELECT pg_size_pretty(pg_database_size(current_database()))")
        print(f"{stop:,} episodes, {disk}, after {time.perf_counter() - started:.0f} s. Load: {os.getloadavg()[0]:.1f}")
        results.append(time_pages(api))

    small, large = results
    print(f"\np95 in ms for 100 episodes (target: under 50, and a ratio of 2 at most), at {tenth:,} and at {size:,}")
    print(f"{'filter':16}{'first page':>16}{'ratio':>7}{'deep page':>16}{'ratio':>7}")
    for name in PAGES:
        pairs = ((small[name, at], large[name, at]) for at in ("first", "deep"))
        print(f"{name:16}" + "".join(f"{few:8.1f}{many:8.1f}{many / few:7.2f}" for few, many in pairs))

    overall = ok(api.get("/v1/evaluations/e0"))["summary"]["overall"]
    summary = p95s(api, {"summary": ("/v1/evaluations/e0", {})})["summary"]
    print(
        f"\nSummary of {overall['episodes'] + overall['errored']:,} episodes: p95 {summary:.0f} ms (target: under 200)"
    )
    for layout in ("jsonl", "csv", "parquet"):
        export(stack, layout, exported)
    for question in ("aggregates", "failures", "leaderboard"):
        reply = api.get(f"/v1/{question}", timeout=600).raise_for_status()
        print(f"/v1/{question} with no filter: {reply.elapsed.total_seconds():.1f} s")
    print(f"{os.cpu_count()} cores, Postgres {stack.sql('SHOW server_version')[0][0]}. Load: {os.getloadavg()[0]:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1_000_000, help="A multiple of 200,000.")
    parser.add_argument("--exported", type=int, default=100_000, help="Fewer make the run much shorter.")
    arguments = parser.parse_args()
    with deployment() as stack:
        measure(stack, arguments.episodes, arguments.exported)


if __name__ == "__main__":
    main()
