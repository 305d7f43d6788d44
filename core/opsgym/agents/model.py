"""An agent that asks a language model for each action, as a native tool call or as JSON text."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

from opsgym.agents import messages, parsing
from opsgym.agents.schemas import as_functions
from opsgym.api.episodes import NewStep, Step, Turn, Usage
from opsgym.environment import AgentInterface, AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.providers.endpoint import Answer
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

TurnT = TypeVar("TurnT", bound=Turn)

_TOKEN_FIELDS = ("prompt_token_ids", "logprobs", "token_ids")
_OVERSIZE_CHARS_KEPT = 500


@dataclass(frozen=True)
class ModelAgent:
    env: AnyEnvironment
    config: ModelEndpoint
    complete: Callable[[Json], Awaitable[Answer]]
    system_prompt: str | None = None

    def opening(self, interface: AgentInterface, observation: Json) -> list[Json]:
        return messages.opening(interface, observation, self.system_prompt, native_tools=self.config.actions == "tools")

    async def ask(self, interface: AgentInterface, chat: list[Json]) -> Answer:
        return await self.complete({"messages": chat, **self._format(interface)})

    async def move(self, first_observation: Json, steps: list[Step]) -> NewStep:
        number = len(steps) + 1
        calls, played = messages.last_turn(steps)
        if len(played) < len(calls):
            return self._read(number, Turn(continued=True), None, calls[len(played)])

        prompt = (
            messages.feedback_messages(self.env, calls, played) if steps else self.opening(self.env, first_observation)
        )
        turn, usage = await self.ask(self.env, messages.history(steps) + prompt)
        turn.prompt = prompt
        calls = messages.calls_of(turn)
        _give_distinct_ids(calls, number)
        return self._read(number, turn, usage, calls[0] if calls else None)

    def after_refusal(self, move: NewStep, refusal: InvalidInput) -> NewStep | None:
        """An invalid step to send in place of one that the gateway refused. None if that step was refused too."""
        if move.turn is None or move.turn.error_code == refusal.code:
            return None
        if lighter := without_token_data(move.turn, refusal):
            return move.replace(turn=lighter)
        oversize = refusal.code in ("body_too_large", "too_many_values", "too_deep")
        turn = shortened(move.turn, refusal) if oversize else _refused(move.turn, refusal)
        return move.replace(action=None, turn=turn)

    def _format(self, interface: AgentInterface) -> Json:
        """The request fields that specify the format of the reply."""
        if self.config.actions == "tools":
            return {"tools": (_shared_tools if interface is self.env else _tools)(interface)}
        if self.config.response_format:
            schema = {"name": "action", "schema": interface.reply_schema()}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
        return {}

    def _read(self, number: int, turn: Turn, usage: Usage | None, call: Json | None) -> NewStep:
        action = parsing.action_in_turn(self.env, turn, call)
        return NewStep(action=action, step=number, turn=turn, usage=usage)


def without_token_data(turn: TurnT, refusal: InvalidInput) -> TurnT | None:
    """A turn that is too large first loses its token data, one field at a time, since the model is not to blame."""
    extras = turn.model_extra or {}
    name = next((name for name in _TOKEN_FIELDS if extras.get(name)), None)
    if name is None or refusal.code not in ("body_too_large", "too_many_values"):
        return None
    return turn.model_copy(update={name: None, "dropped": [*extras.get("dropped", ()), name]})


def _tools(interface: AgentInterface) -> list[Json]:
    return as_functions(interface.tools())


# The trials of a task share one environment object, so a thousand requests in flight hold one copy of its tools.
_shared_tools: Callable[[AgentInterface], list[Json]] = lru_cache(64)(_tools)


def shortened(turn: TurnT, refusal: InvalidInput) -> TurnT:
    """The start of a turn that exceeds one of the gateway's limits."""
    start = (turn.content or str(turn.tool_calls or ""))[:_OVERSIZE_CHARS_KEPT]
    emptied = dict.fromkeys(("tool_calls", "reasoning", *(turn.model_extra or {}).keys() & {"verbatim"}))
    return _refused(turn, refusal).model_copy(update={"content": start, **emptied})


def _refused(turn: TurnT, refusal: InvalidInput) -> TurnT:
    return turn.model_copy(update={"error": refusal.detail, "error_code": refusal.code})


def _give_distinct_ids(calls: list[Json], number: int) -> None:
    """Some servers leave ids out or repeat them, and then refuse a history that does the same."""
    if len({call["id"] for call in calls} - {""}) < len(calls):
        for index, call in enumerate(calls):
            call["id"] = f"c{number:04}{index:04}"  # Mistral accepts only nine letters or digits
