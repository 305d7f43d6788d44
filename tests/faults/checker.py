"""Compares the clients' replies with the history, and replays every stored episode."""

import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from itertools import product
from typing import NamedTuple

import psycopg
from psycopg.rows import namedtuple_row

from opsgym import replay
from opsgym.api.episodes import EpisodeRecord, Usage
from opsgym.errors import Conflict
from opsgym_storage.steps import expand_steps
from tests.faults.ledger import digest, outcome
from tests.faults.scripts import actions_of


class Finding(NamedTuple):
    kind: str
    detail: str


def stored_episodes(stack, ledger):
    """The run's rows, read with plain SQL and never through a gateway."""
    query = "SELECT * FROM episodes WHERE agent LIKE %s OR tags::text LIKE %s"
    url = stack.variables("migrate")["OPSGYM_DATABASE_URL"]
    with psycopg.connect(url, row_factory=namedtuple_row) as connection, connection.cursor("episodes") as cursor:
        for row in cursor.execute(query, (f"{ledger.run} %", f"%{ledger.run}%")):
            yield row._asdict()


def locally_stored_episodes(folder):
    documents = ("breakdown", "causes", "tags", "config", "options", "first_observation", "steps", "state")
    documents += ("dataset_row",)
    with closing(sqlite3.connect(folder / "history.sqlite")) as history:
        history.row_factory = sqlite3.Row
        for row in history.execute("SELECT * FROM episodes WHERE agent IS NOT NULL"):
            yield dict(row) | {name: json.loads(row[name] or "null") for name in documents}


def check(ledger, rows):
    findings = [Finding("unexpected reply", each) for each in ledger.unexpected]
    copies, unknown, trials = Counter(), Counter(), defaultdict(list)
    for row in rows:
        copies[row["id"]] += 1
        expand_steps(row["steps"])
        row["grade"] = {name: row[name] for name in ("score", "success", "breakdown", "causes")}
        found = [*_is_complete(row)]
        if row["evaluation"]:
            trials[row["evaluation"]].append((row["task"], row["seed"], row["trial"]))
            found += _matches_play_in_process(row)
        elif seen := ledger.episodes.get(row["id"]):
            found += _matches_replies(seen, row)
        else:
            unknown[row["agent"]] += 1
            if row["steps"] or unknown[row["agent"]] > ledger.unanswered_resets[row["agent"]]:
                found.append(("doubled episode", f"no client knows of it, and {row['agent']} asked only once"))
        findings += [Finding(kind, f"{row['id']}: {detail}") for kind, detail in found]
    findings += [Finding("lost episode", each) for each in ledger.episodes if each not in copies]
    findings += [Finding("doubled episode", each) for each, count in copies.items() if count > 1]
    for each in ledger.evaluations.keys() | trials.keys():
        findings += _has_each_trial_once(each, ledger.evaluations.get(each), trials[each])
    return findings


def _was_cut_off(row):
    """Its client stopped playing, and an outage began before the reaper ended it."""
    return row["ending"] == "errored" and row["error_code"] == "server"


def _is_complete(row):
    if [step["step"] for step in row["steps"]] != list(range(1, row["step_count"] + 1)):
        yield "partial step", f"it counts {row['step_count']} steps, and those are not the ones that it holds"
    elif row["score"] is None:
        if not _was_cut_off(row):
            yield "no grade", row["error"]
    else:
        fields = {name: row[name] for name in EpisodeRecord.model_fields if name in row}
        try:
            replay.verify(EpisodeRecord(**fields, usage=Usage()))
        except Conflict as drift:
            yield "drift", drift.detail


def _matches_replies(seen, row):
    steps = {step["step"]: (step["action"], outcome(step)) for step in row["steps"]}
    for number, *acknowledged in seen.steps:
        if steps.get(number) != tuple(acknowledged):
            yield "lost step", f"step {number} was acknowledged, and is stored otherwise or not at all"
    # A client goes on asking until it is sure, so there is no step that it does not know of.
    if row["step_count"] > seen.step_count:
        yield "doubled step", f"{row['step_count']} are stored, and {seen.step_count} were acknowledged"
    observations = [row["first_observation"], *(step["observation"] for step in row["steps"])]
    start = ((row["env"], row["task"], row["seed"]), row["parent"])
    if start != (seen.scenario, seen.parent) or any(
        number >= len(observations) or digest(observations[number]) != shown for number, shown in seen.observations
    ):
        yield "other episode", "a start, fork or resume showed something else"
    if any(each != (row["ending"], row["grade"]) for each in seen.endings) or (
        not seen.endings and row["ending"] != "abandoned" and not _was_cut_off(row)
    ):
        yield "other ending", f"it is stored as {row['ending']} with {row['grade']}, and its client saw {seen.endings}"


def _matches_play_in_process(row):
    expected = actions_of(*(row[name] for name in ("agent", "env", "task", "split", "seed", "trial")))
    if [step["action"] for step in row["steps"]] != expected or row["ending"] == "abandoned":
        yield "other trial", "its policy plays otherwise in process"


def _has_each_trial_once(evaluation_id, seen, stored):
    if seen is None:
        yield Finding("doubled evaluation", f"{evaluation_id}: no client saw it end")
        return
    seeds = range(seen["seed"], seen["seed"] + seen["episodes"])
    wanted = list(product((part["task"] for part in seen["plan"]), seeds, range(seen["trials"])))
    if (seen["status"], seen["counts"]["completed"], sorted(stored)) != ("completed", len(wanted), sorted(wanted)):
        detail = f"{evaluation_id}: {seen['status']} with {seen['counts']}, and {len(stored)} trials are stored"
        yield Finding("lost or doubled trial", detail)
