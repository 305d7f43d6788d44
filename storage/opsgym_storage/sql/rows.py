"""Converts between an episode's record and its SQL row. Derived columns let queries avoid reading the steps."""

import hashlib
import json
import logging
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, get_args

from pydantic_core import to_json
from sqlalchemy import Column, Row

from opsgym import registry
from opsgym.api.episodes import EpisodeSummary, Step, Usage
from opsgym.environment import AnyEnvironment
from opsgym.episode import SETTLEMENT
from opsgym.types import Cause, ErrorCode, Json
from opsgym_storage.redis import records
from opsgym_storage.redis.records import StepSummaries, StepSummary
from opsgym_storage.sql.database import encoded
from opsgym_storage.sql.tables import episodes
from opsgym_storage.steps import expand_steps

logger = logging.getLogger(__name__)

PENALTY = "penalty:"
ERRORED = "errored:"
PLAYER_SETUP = "key:"  # a play-only key's setup is this and the key's id
EXTERNAL_SETUP = "x"  # the first letter of an external agent's setup

_BAD_ENDINGS = ("step_limit", "loop", "context_overflow", "abandoned")
ERRORS = (
    *("invalid_action", "unparsable_turn", "cut_off_turn", *_BAD_ENDINGS),
    *(ERRORED + code for code in get_args(ErrorCode)),
)

_SETUP_FIELDS = ("model", "actions", "response_format", "temperature", "max_tokens")


def rules_digest(version: int, config: Json, options: Json, secret_id: str | None = None) -> str:
    return _rules_digest(to_json([version, config, options, *filter(None, [secret_id])]))


@lru_cache(256)
def _rules_digest(rules: bytes) -> str:
    return digest("r", json.loads(rules))


def setup_digest(request: Json, models: dict[str, Json]) -> str:
    """A digest of the model settings or the external agent, system prompt and sampling. Built-in policies share one."""
    settings = {name: [model.get(field) for field in _SETUP_FIELDS] for name, model in models.items()}
    for name, model in models.items():  # these are added only if they are set, so that stored digests still match
        if model.get("api", "chat") != "chat" or model.get("extra_body"):
            settings[name] += [model["api"], model["extra_body"]]
    sampling = {name: value for name, value in request["sampling"].items() if value is not None}
    if external := request.get("external"):
        return digest(EXTERNAL_SETUP, [external, request["system_prompt"], sampling])
    return digest("s", [settings, request["system_prompt"], sampling] if models else None)


def digest(letter: str, value: Any) -> str:
    """A short hash. It starts with a letter, so that a spreadsheet does not read it as a number."""
    return letter + hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:11]


def tools_used(episode: Json, moves: StepSummaries) -> list[str]:
    try:
        env = _env(episode["env"], to_json([episode["task"], episode["config"], episode["options"]]))
        used = {env.tool_of(move.action) for move in moves if move.action is not None}
        return [name for name in env.tool_names if name in used]
    except Exception as fault:  # the episode must be stored even if its environment is missing or broken here
        logger.warning("Episode %s is stored without its tools: %r", episode["id"], fault)
        return []


@lru_cache(256)
def _env(env: str, arguments: bytes) -> AnyEnvironment:
    return registry.create(env, *json.loads(arguments))


def errors_met(episode: Json, moves: StepSummaries) -> list[str]:
    errors = {error for move in moves for error in _errors_in(move)}
    if episode["ending"] in _BAD_ENDINGS:
        errors.add(episode["ending"])
    elif episode["ending"] == "errored":
        errors.add(ERRORED + episode["error_code"])
    return sorted(errors)


def losses(causes: list[Cause]) -> dict[str, float]:
    """The lost score for each code. One grade may list a code several times."""
    lost: dict[str, float] = {}
    for cause in causes:
        lost[cause["code"]] = lost.get(cause["code"], 0) + cause["lost"]
    return lost


def _errors_in(move: StepSummary | Step) -> Iterator[str]:
    is_read = True
    for turn in (move.turn, *(move.turn.views or {}).values()) if move.turn else ():
        if turn.error or move.action is None:
            is_read = False
            yield "cut_off_turn" if turn.finish_reason == "length" else "unparsable_turn"
    if is_read and not move.info["valid"]:
        yield "invalid_action"
    for name, value in move.info["reward_breakdown"].items():
        if value < 0 and name != SETTLEMENT:
            yield PENALTY + name


_GRADE = ("score", "success", "breakdown", "causes")


def from_hash(fields: records.Fields) -> Json | None:
    """The row for an episode's hash in Redis, or None if it is unfinished. Observations are not parsed."""
    episode = records.read_fields(fields)
    if episode["ending"] is None:
        return None
    moves = list(map(records.summary_of, episode["steps"]))
    episode["steps"] = b"[%b]" % b",".join(episode["steps"])
    return row_of(episode | records.totals(episode, moves), moves)


def row_of(episode: Json, moves: records.StepSummaries) -> Json:
    """Every column but `setup`, which the archive adds."""
    return {
        **episode,
        "causes": [],
        **episode["grade"],
        **vars(episode["usage"]),
        "state": encoded(episode["state"]),
        "steps_size": episode.get("steps_size") or len(encoded(episode["steps"])),  # as read, with repeats restored
        "rules": rules_digest(episode["version"], episode["config"], episode["options"], episode["secret_id"]),
        "tools": tools_used(episode, moves),
        "errors": errors_met(episode, moves),
        "losses": losses(episode["grade"].get("causes", [])),
    }


def columns_of(model: type[EpisodeSummary]) -> list[Column[Any]]:
    return [column for column in episodes.c if column.name in (*model.model_fields, *_GRADE, *Usage.model_fields)]


def fields_of(row: Row[Any]) -> Json:
    fields = row._asdict()
    grade = {name: fields.pop(name) for name in _GRADE}
    usage = {name: fields.pop(name) for name in Usage.model_fields}
    expand_steps(fields.get("steps", []))
    return {**fields, "grade": grade, "usage": usage}
