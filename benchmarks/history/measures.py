"""What is measured on the history that data.py makes."""

import os
import statistics
import subprocess
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from sqlalchemy import select

from benchmarks.history.data import database_of, fill, fold_all, play_templates
from benchmarks.stack import cpu_seconds, deployment, peak_megabytes
from opsgym_storage.sql.archive import Archive
from opsgym_storage.sql.database import encoded
from opsgym_storage.sql.episodes import encode_cursor
from opsgym_storage.sql.tables import episodes
from tests.support.api import Api, ok
from tests.support.deployment import Deployment
from tests.support.processes import OPSGYM, environment

QUESTIONS = ("aggregates", "failures", "leaderboard")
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


def cpu_of(stack: Deployment, work: Callable[[], object]) -> float:
    """The seconds of CPU that this process and Postgres take."""

    def used() -> float:
        return time.process_time() + cpu_seconds(stack["postgres"].child.pid)

    before = used()
    work()
    return used() - before


def time_archiving(stack: Deployment, count: int = 2000) -> None:
    """Store training episodes that each have a scenario of their own, in batches of 200."""
    database, times = database_of(stack), defaultdict(list)
    with database.begin() as connection:
        rows = [row._asdict() for row in connection.execute(select(episodes).where(episodes.c.env == "logistics"))]
    rows = [row | {name: encoded(row[name]) for name in ("steps", "state", "first_observation")} for row in rows]

    def store() -> None:
        for start in range(0, count, 200):
            Archive(database).add(
                rows[number % len(rows)]
                | {"id": (new := uuid.uuid4()).hex, "seed": new.int % 2**53, "evaluation": None}
                for number in range(start, start + 200)
            )

    for _ in range(5):
        for state in ("DISABLE", "ENABLE"):
            stack.sql(f"ALTER TABLE episodes {state} TRIGGER log_insert")
            times[state].append(cpu_of(stack, store))
        times["fold"].append(cpu_of(stack, lambda: fold_all(database)))
    plain, logged, folding = (1e6 * statistics.median(each) / count for each in times.values())
    print(f"CPU to store an episode: {plain:.0f} µs, or {logged:.0f} with its log entry. Folding it in: {folding:.0f}")


@contextmanager
def history(size: int) -> Iterator[Deployment]:
    with deployment() as stack:
        play_templates(stack, Api(stack.url))
        fill(stack, size)
        folding = cpu_of(stack, lambda: fold_all(database_of(stack)))
        stack.sql("VACUUM ANALYZE changes, rollups, scenarios, attempts")
        kept = " + ".join(f"pg_total_relation_size('{name}')" for name in ("rollups", "scenarios", "attempts"))
        [(disk, rolled_up)] = stack.sql(f"SELECT pg_database_size(current_database()), {kept}")
        print(f"{size:,} episodes: {disk / 1e6:,.0f} MB. Rollups: {rolled_up / 1e6:.0f} MB, in {folding:.0f} s of CPU")
        yield stack


def time_questions(stacks: list[Deployment], rounds: int = 11) -> None:
    """Before each round, 100 episodes get another score, so that no cache holds an answer."""
    times, clients = defaultdict(list), [(each, Api(each.url), database_of(each)) for each in stacks]
    for number in range(rounds):
        for stack, api, database in clients:
            some = f"SELECT md5((n * 997 + {number})::text) FROM generate_series(0, 99) AS n"
            stack.sql(f"UPDATE episodes SET score = score / 2, success = false, losses = '{{}}' WHERE id IN ({some})")
            fold_all(database)
            for question in QUESTIONS:
                times[question, stack].append(api.get(f"/v1/{question}").raise_for_status().elapsed.total_seconds())
    print("\nMedian ms with no filter (target: under 1,000, and a ratio of 2 at most)")
    for question in QUESTIONS:
        few, many = (1000 * statistics.median(times[question, each]) for each in stacks)
        print(f"{question:16}{few:8.1f}{many:8.1f}{many / few:7.2f}")


def recount(api: Api) -> None:
    """Rollups cannot answer a filter on time, so one that passes every episode gives a recount."""
    for question in QUESTIONS:
        reply = api.get(f"/v1/{question}", params={"after": "2000-01-01"}, timeout=600)
        is_same = ok(reply) == ok(api.get(f"/v1/{question}"))
        print(f"{question} from the episodes: {reply.elapsed.total_seconds():.1f} s. The same answer: {is_same}")


def deep(api: Api, query: dict) -> dict:
    """The same query, at its last full page."""
    sort = query.get("sort", "newest")
    backwards = {"sort": "worst" if sort == "best" else "oldest", "limit": 101}
    last = ok(api.get("/v1/episodes", params=query | backwards))["items"][100]
    return query | {
        "cursor": encode_cursor(last["grade"]["score"] if sort == "best" else last["ended_at"], last["id"], sort)
    }


def p95s(requests: dict) -> dict:
    """In milliseconds. The requests take turns, so a busy moment does not fall on one alone."""
    times = {name: [] for name in requests}
    for _ in range(ROUNDS):
        for name, (api, path, query) in requests.items():
            started = time.perf_counter()
            response = api.get(path, params=query)
            times[name].append(1000 * (time.perf_counter() - started))
            assert "items" not in (found := ok(response)) or len(found["items"]) == 100, name
    return {name: statistics.quantiles(each, n=20, method="inclusive")[-1] for name, each in times.items()}


def time_pages(apis: list[Api]) -> None:
    places = {"first": lambda api, query: query, "deep": deep}
    found = p95s(
        {
            (name, at, api): (api, "/v1/episodes", places[at](api, query))
            for name, query in PAGES.items()
            for at in places
            for api in apis
        }
    )
    print("\np95 in ms for 100 episodes (target: under 50, and a ratio of 2 at most)")
    print(f"{'filter':16}{'first page':>16}{'ratio':>7}{'deep page':>16}{'ratio':>7}")
    for name in PAGES:
        pairs = ([found[name, at, api] for api in apis] for at in places)
        print(f"{name:16}" + "".join(f"{few:8.1f}{many:8.1f}{many / few:7.2f}" for few, many in pairs))


def time_summary(api: Api) -> None:
    overall = ok(api.get("/v1/evaluations/e0"))["summary"]["overall"]
    [p95] = p95s({"summary": (api, "/v1/evaluations/e0", {})}).values()
    print(f"\nSummary of {overall['episodes'] + overall['errored']:,} episodes: p95 {p95:.0f} ms (target: under 200)")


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


def measure(size: int = 1_000_000, exported: int = 100_000) -> None:
    with deployment() as stack:
        play_templates(stack, Api(stack.url))
        time_archiving(stack)
    with ExitStack() as running:
        stacks = [running.enter_context(history(each)) for each in (size // 10, size)]
        apis = [Api(each.url) for each in stacks]
        time_questions(stacks)
        time_pages(apis)
        time_summary(apis[1])
        for layout in ("jsonl", "csv", "parquet"):
            export(stacks[1], layout, exported)
        recount(apis[1])
        version = stacks[1].sql("SHOW server_version")[0][0]
    print(f"{os.cpu_count()} cores, Postgres {version}. Load: {os.getloadavg()[0]:.1f}")
