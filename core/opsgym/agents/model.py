"""An agent that asks a language model for each move, by native tool calls or by JSON actions."""

from collections.abc import Callable
from dataclasses import dataclass

from opsgym.agents import conversation, reading
from opsgym.agents.endpoint import Endpoint
from opsgym.contract import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.wire.episodes import NewStep, Step, Turn, Usage

_KEPT_OF_OUTSIZE_TURN = 500


@dataclass(frozen=True)
class ModelAgent:
    env: AnyEnvironment
    endpoint: Endpoint
    sleep: Callable[[float], None]

    def move(self, first_observation: Json, steps: list[Step]) -> NewStep:
        number = len(steps) + 1
        calls, played = conversation.last_turn(steps)
        if len(played) < len(calls):
            return self._read(number, Turn(continued=True), None, calls[len(played)])

        if steps:
            prompt = conversation.answers(self.env, calls, played)
        else:
            native = self.endpoint.config.actions == "tools"
            prompt = conversation.opening(self.env, first_observation, native_tools=native)
        request = {"messages": conversation.history(steps) + prompt, **self._format()}
        turn, usage = self.endpoint.complete(request, self.sleep)
        turn.prompt = prompt
        calls = conversation.calls_of(turn)
        _give_distinct_ids(calls, number)
        return self._read(number, turn, usage, calls[0] if calls else None)

    def _format(self) -> Json:
        if self.endpoint.config.actions == "tools":
            return {"tools": [{"type": "function", "function": tool} for tool in self.env.tools()]}
        if self.endpoint.config.response_format:
            schema = {"name": "action", "schema": self.env.reply_schema()}
            return {"response_format": {"type": "json_schema", "json_schema": schema}}
        return {}

    def _read(self, number: int, turn: Turn, usage: Usage | None, call: Json | None) -> NewStep:
        action = None
        if turn.finish_reason == "length":
            turn.error = "The reply was cut off by the length limit, so nothing ran."
        else:
            try:
                action = (
                    reading.action_in_call(self.env, call) if call else reading.action_in_text(self.env, turn.content)
                )
            except InvalidInput as error:
                turn.error = error.detail
        return NewStep(action=action, step=number, turn=turn, usage=usage)


def as_invalid(move: NewStep, turn: Turn, refusal: InvalidInput) -> NewStep:
    """The step that stands for a turn which the gateway refused: the model's fault, so it is played."""
    if refusal.code in ("body_too_large", "too_deep"):
        start = (turn.content or str(turn.tool_calls or ""))[:_KEPT_OF_OUTSIZE_TURN]
        turn = Turn(prompt=turn.prompt, content=start, continued=turn.continued, finish_reason=turn.finish_reason)
    return move.replace(action=None, turn=turn.model_copy(update={"error": refusal.detail}))


def _give_distinct_ids(calls: list[Json], number: int) -> None:
    """Some servers leave ids out or repeat them, and then refuse a history that does the same."""
    if len({call["id"] for call in calls} - {""}) < len(calls):
        for index, call in enumerate(calls):
            call["id"] = f"call_{number}_{index}"
