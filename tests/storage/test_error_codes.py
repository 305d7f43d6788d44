"""Errors that release 0.1.0 stored, in SQL or in Redis, get their codes."""

from datetime import UTC, datetime

import pytest
from alembic import command
from alembic.config import Config
from pydantic_core import to_json
from sqlalchemy import MetaData, Table

from opsgym.api.episodes import EpisodeMetadata, Turn
from opsgym.settings import Settings
from opsgym_storage.redis import records
from opsgym_storage.sql import schema
from opsgym_storage.sql.database import Database
from tests.storage.records import record

# The ending, the error and the evaluation, and then the code.
EPISODES = [
    ("completed", None, "e", None),
    ("errored", None, None, "caller"),
    ("errored", "The grader failed: KeyError()", None, "grader"),
    ("errored", "Its worker failed or died 5 times.", "e", "worker"),
    ("errored", "Its evaluation stopped before this trial finished.", "e", "stopped"),
    ("errored", "The model endpoint answered 500: The grader failed", "e", "endpoint"),
    ("context_overflow", "The model endpoint answered 400: too long", "e", "endpoint"),
    ("ended_by_caller", "I gave up.", None, "caller"),
]
EVALUATIONS = {
    None: None,
    "It reached its token_cap of 1,000.": "token_cap_reached",
    "It reached its cost_cap of 0.5.": "cost_cap_reached",
    "No trial was graded. The model endpoint answered 500: oops": "no_trial_graded",
    "The model endpoint answered 404: no Check the model's name, and its base URL": "endpoint_not_found",
    "The model endpoint answered 401: It reached its token_cap": "endpoint_refused",
    "The variable KEY, which should hold the model's key, is empty or no key.": "missing_model_key",
    "The worker's OPSGYM_MODELS has no model 'a'.": "unknown_model",
    "It began with 'a' as 'm', and the worker now has 'b' under that name.": "model_changed",
    "It has version 1 of logistics; the worker has 2.": "version_mismatch",
    "The model's endpoint reported no usage, so token_cap cannot be held.": "usage_unknown",
    "A turn's cost is unknown, so cost_cap cannot be held. It needs usage and the model's prices.": "cost_unknown",
    "The database refused some of its episodes, so its scores leave them out.": "episodes_set_aside",
    "division by zero": "worker_failed",
}


def insert(connection, name, rows):
    """Fills the other required columns with blanks."""
    table = Table(name, MetaData(), autoload_with=connection)
    blanks = {"JSON": {}, "TEXT": "", "BOOLEAN": False, "DATETIME": datetime.now(UTC), "TIMESTAMP": datetime.now(UTC)}
    blank = {column.name: blanks.get(str(column.type), 0) for column in table.c if not column.nullable}
    connection.execute(table.insert(), [blank | {"id": f"{number:02}"} | row for number, row in enumerate(rows)])


def test_the_migration_gives_each_stored_error_its_code(database_url):
    database, config = Database(Settings(database_url=database_url)), Config()
    config.set_main_option("script_location", "opsgym_migrations:")
    with database.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        episodes = [
            {"ending": ending, "error": error, "evaluation": of, "errors": [f"errored:{code}"] * (ending == "errored")}
            for ending, error, of, code in EPISODES
        ]
        episodes.append({**episodes[-3], "evaluation": None})  # a resume took this trial out of its evaluation
        turns = [None, {"error": "No action."}, {"error": "Cut.", "finish_reason": "length"}]
        steps = [{"step": number, "turn": turn} for number, turn in enumerate(turns, 1)]
        insert(connection, "episodes", [each | {"steps": steps} for each in episodes])
        insert(connection, "evaluations", [{"error": error, "key": str(error)} for error in EVALUATIONS])
    schema.migrate(database)

    with database.begin() as connection:
        found = [
            connection.exec_driver_sql(statement).scalars().all()
            for statement in (
                "SELECT error_code FROM analysis_episodes ORDER BY id",
                "SELECT error_code FROM analysis_evaluations ORDER BY id",
                "SELECT turn_error_code FROM analysis_steps WHERE episode = '00' ORDER BY step",
            )
        ]
    database.engine.dispose()
    assert found[0] == [*(code for *_, code in EPISODES), "endpoint"]
    assert found[1] == list(EVALUATIONS.values())
    assert found[2] == [None, "unparsable_turn", "cut_off_turn"]
    assert found[2][1:] == [Turn(**turn).error_code for turn in turns[1:]]


@pytest.mark.parametrize(("ending", "error", "evaluation", "code"), EPISODES)
def test_an_episode_that_waits_in_redis_in_format_1_gets_its_code(ending, error, evaluation, code):
    origin = record(evaluation=evaluation).model_dump(include=set(EpisodeMetadata.model_fields))
    head = {"progress": {"ending": ending, "error": error}, "state": {}, "ended_at": None}
    assert records.read_record({b"origin": to_json(origin), b"head": to_json(head), b"first": b"{}"}).error_code == code


def test_a_callers_own_value_under_that_name_is_kept():
    assert Turn(error="Down.", error_code=503).error_code == 503
