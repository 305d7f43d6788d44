"""An agent that asks a language model for each action, as a native tool call or as JSON text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from opsgym.agents import messages, parsing
from opsgym.api.episodes import NewStep, Step, Turn, Usage
from opsgym.environment import AgentInterface, AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.providers.endpoint import Answer
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

TurnT = TypeVar("TurnT", bound=Turn)

CUT_OFF = "The reply was cut off by the length limit, so nothing ran."
_OVERSIZE_CHARS_KEPT = 500


@dataclass(frozen=True)
class ModelAgent:
    env: AnyEnvironment
    config: ModelEndpoint
    complete: Callable[[Json], Answer]
    system_prompt: str | None = None

    def opening(self, interface: AgentInterface, observation: Json) -> list[Json]:
        return messages.opening(interface, observation, self.system_prompt, native_tools=self.config.actions == "tools")

    def ask(self, interface: AgentInterface, chat: list[Json]) -> Answer:
        return self.complete({"messages": chat, **self._format(interface)})

    def move(self, first_observation: Json, steps: list[Step]) -> NewStep:
        number = len(steps) + 1
        calls, played = messages.last_turn(steps)
        if len(played) < len(calls):
            return self._read(number, Turn(continued=True), None, calls[len(played)])

        prompt = (
            messages.feedback_messages(self.env, calls, played) if steps else self.opening(self.env, first_observation)
        )
        turn, usage = self.ask(self.env, messages.history(steps) + prompt)
        turn.prompt = prompt
        calls = messages.calls_of(turn)
        _give_distinct_ids(calls, number)
        return self._read(number, turn, usage, calls[0] if calls else None)

    def after_refusal(self, move: NewStep, refusal: InvalidInput) -> NewStep | None:
        """An invalid step to send in place of one that the gateway refused. None if that step was refused too."""
        if move.turn is None or move.turn.error_code == refusal.code:
            return None
        oversize = refusal.code in ("body_too_large", "too_many_values", "too_deep")
        turn = shortened(move.turn, refusal) if oversize else _refused(move.turn, refusal)
        return move.replace(action=None, turn=turn)

    def _format(self, interface: AgentInterface) -> Json:
        """The request fields that specify the format of the reply."""
        if self.config.actions == "tools":
            return {"tools": [{"type": "function", "function": tool} for tool in interface.tools()]}
        if self.config.response_format:
            schema = {"name": "action", "schema": interface.reply_schema()}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
        return {}

    def _read(self, number: int, turn: Turn, usage: Usage | None, call: Json | None) -> NewStep:
        action = None
        if turn.finish_reason == "length":
            turn.mark_unreadable(CUT_OFF)
        else:
            try:
                action = (
                    parsing.action_in_call(self.env, call) if call else parsing.action_in_text(self.env, turn.content)
                )
            except InvalidInput as error:
                turn.mark_unreadable(error.detail)
        return NewStep(action=action, step=number, turn=turn, usage=usage)


def shortened(turn: TurnT, refusal: InvalidInput) -> TurnT:
    """The start of a turn that exceeds one of the gateway's limits."""
    start = (turn.content or str(turn.tool_calls or ""))[:_OVERSIZE_CHARS_KEPT]
    return _refused(turn, refusal).model_copy(update={"content": start, "tool_calls": None, "reasoning": None})


def _refused(turn: TurnT, refusal: InvalidInput) -> TurnT:
    return turn.model_copy(update={"error": refusal.detail, "error_code": refusal.code})


def _give_distinct_ids(calls: list[Json], number: int) -> None:
    """Some servers leave ids out or repeat them, and then refuse a history that does the same."""
    if len({call["id"] for call in calls} - {""}) < len(calls):
        for index, call in enumerate(calls):
            call["id"] = f"call_{number}_{index}"
