"""Plays an environment that has seats: asks once for each private view, and merges the answers into one step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from opsgym.agents import messages, parsing
from opsgym.agents.model import ModelAgent, shortened, without_token_data
from opsgym.agents.policy import PolicyAgent
from opsgym.api.episodes import MOST_TOKENS, NewStep, Step, Turn, Usage, ViewTurn
from opsgym.environment import Seat
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import parse


@dataclass(frozen=True)
class Member:
    name: str
    agent: ModelAgent | PolicyAgent


@dataclass(frozen=True)
class MultiRoleAgent:
    seats: Mapping[str, Seat]
    members: Mapping[str, Member]  # by role

    async def move(self, first_observation: Json, steps: list[Step]) -> NewStep:
        action: Json = {}
        turns = {}
        for view, seat in self.seats.items():
            member = self.members[seat.role]
            if isinstance(member.agent, ModelAgent):
                part, turns[view] = await _ask(member.name, member.agent, view, seat, first_observation, steps)
                action = seat.put(action, part)
            elif whole := await member.agent.move_in_thread(first_observation, steps):
                action = seat.put(action, part) if (part := seat.part(whole.action)) else action
        if not turns:
            return NewStep(action=action, step=len(steps) + 1)
        usage = Usage.total(turn.usage for turn in turns.values())
        usage = usage.model_copy(update={name: None for name, count in usage.counts().items() if count > MOST_TOKENS})
        return NewStep(action=action, step=len(steps) + 1, turn=Turn(views=turns), usage=usage)

    def after_refusal(self, move: NewStep, refusal: InvalidInput) -> NewStep | None:
        """The step without the turn that most exceeds the gateway's limit. None if every turn is already dropped."""
        turns = move.turn.views if move.turn and move.turn.views else {}
        if lighter := {view: each for view, turn in turns.items() if (each := without_token_data(turn, refusal))}:
            return move.replace(turn=Turn(views=turns | lighter))
        measures: dict[str, Callable[[str], int]] = {
            **dict.fromkeys(("body_too_large", "too_many_values"), lambda view: len(to_json(turns[view]))),
            "too_deep": lambda view: _depth(turns[view].tool_calls),
            "text_too_long": lambda view: len(to_json(self.seats[view].part(move.action))),
        }
        candidates = [view for view, turn in turns.items() if turn.error_code != refusal.code]
        if refusal.code not in measures or not candidates:
            return None
        view = max(candidates, key=measures[refusal.code])
        turns = turns | {view: shortened(turns[view], refusal)}
        return move.replace(action=self.seats[view].put(move.action or {}, None), turn=Turn(views=turns))


async def _ask(
    name: str, model: ModelAgent, view: str, seat: Seat, first_observation: Json, steps: list[Step]
) -> tuple[Json | None, ViewTurn]:
    """A view has all that its seat needs, so a request holds only the rules and the current view."""
    observation = steps[-1].observation if steps else first_observation
    system, user = messages.with_last_error(model.opening(seat, observation), view, steps)
    reply, usage = await model.ask(seat, [system, user])
    turn = ViewTurn(**dict(reply) | {"prompt": [user] if steps else [system, user]}, agent=name, usage=usage)
    try:
        return _read(seat, turn), turn
    except InvalidInput as error:
        turn.mark_unreadable(error.detail)
        return None, turn


def _read(seat: Seat, turn: Turn) -> Json:
    parsing.check_whole(turn)
    if not turn.tool_calls:
        return parsing.action_in_text(seat, turn.content)
    part = parsing.action_in_calls(seat, turn.tool_calls)
    parse(seat.action_type, part, "action")
    return part


def _depth(value: Any) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if inner is None else 1 + max(map(_depth, inner), default=0)
