"""Finds and replaces the text in an action whose shape the audit does not know."""

from collections.abc import Iterator
from typing import Any

from opsgym.audit.play import Move
from opsgym.contract import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.validation import MAX_TEXT_LENGTH, parse


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from strings(each)


def prose(move: Move) -> list[str]:
    """What the agent wrote freely: an action's only string, or those of several words. The rest are names and ids."""
    found = list(strings(move))
    return found if len(found) == 1 else [each for each in found if " " in each]


def rewritten(env: AnyEnvironment, move: Move, old: list[str], new: str) -> Move:
    """The move with each of `old` replaced by `new`, if it is then still an action."""

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: walk(each) for key, each in value.items()}
        if isinstance(value, list):
            return [walk(each) for each in value]
        return new[:MAX_TEXT_LENGTH] if value in old else value

    changed: Move = walk(move)
    return changed if is_action(env, changed) else move


def is_action(env: AnyEnvironment, move: Move) -> bool:
    try:
        parse(env.action_type, move, "action")
    except InvalidInput:
        return False
    return True
