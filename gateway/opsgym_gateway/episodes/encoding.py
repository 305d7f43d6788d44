"""Encodes a step for the client and for storage.

The observation and info are most of both documents, so each is encoded once and spliced in as bytes. That is part of a
20% saving in CPU for WebSocket steps.
"""

from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from opsgym.api.episodes import EpisodeRecord, NewStep, Step, StepReply
from opsgym.episode import Episode, ServiceCalls
from opsgym.types import Ending, Grade, Info, Json, Progress
from opsgym_services.tool import ToolCall, ToolError, ToolResult

_validate_info = TypeAdapter(Info).validate_python


def describe_calls(calls: ServiceCalls, results: Any) -> list[Json]:
    """A step's calls and their results, in the shape of `ServiceCall`."""
    if not isinstance(calls, list):
        return [] if calls is None else [_describe_call(calls, results)]
    return list(map(_describe_call, calls, results))


def _describe_call(call: ToolCall, result: ToolResult) -> Json:
    tool = call.tool
    arguments = {name: value for name, value in call.input.items() if name not in tool.hidden}
    key, outcome = ("error", str(result)) if isinstance(result, ToolError) else ("result", result)
    return {"service": tool.service, "tool": tool.name, "arguments": arguments, key: outcome}


class EncodedStep(NamedTuple):
    """The fields of a `StepReply`, with the observation and info as JSON."""

    id: str
    step: int
    observation: bytes
    reward: float
    done: bool
    info: bytes
    grade: Grade | None
    ending: Ending | None

    @classmethod
    def of(cls, episode_id: str, after: Episode, info: Info) -> Self:
        progress, observation = after.progress, after.encoded_observation()
        info_json = to_json(_validate_info(info))  # malformed info must fail the step before it is stored
        return cls(
            episode_id,
            progress.step_count,
            observation,
            progress.last_reward,
            progress.done,
            info_json,
            progress.grade,
            progress.ending,
        )

    @classmethod
    def failed(cls, episode_id: str, before: Episode, progress: Progress) -> Self:
        """A step in which the environment raised. The exception is left out, since it may hold hidden state."""
        explanation = "The environment failed, so the episode ends with no score. The server's log has the cause."
        info = Info(explanation=explanation, reward_breakdown={}, tool_result=None, valid=True)
        step = cls.of(episode_id, before, info)
        return step._replace(
            step=progress.step_count, reward=0, done=True, grade=progress.grade, ending=progress.ending
        )

    @classmethod
    def from_record(cls, record: EpisodeRecord, step: Step) -> Self:
        grade, ending = (record.grade, record.ending) if step.done else (None, None)
        observation, info = to_json(step.observation), to_json(step.info)
        return cls(record.id, step.step, observation, step.reward, step.done, info, grade, ending)

    def stored(self, request: NewStep, service_calls: list[Json] | None) -> bytes:
        """The JSON of a `Step`."""
        fields: Json = {"step": self.step, "action": request.action, "reward": self.reward, "done": self.done}
        fields |= {"turn": request.turn, "usage": request.usage, "service_calls": service_calls}
        return self._splice(fields | {"by": request.by} if request.by else fields)

    def sent(self) -> bytes:
        """The JSON of a `StepReply`."""
        return self._splice(self._plain_fields())

    def reply(self) -> StepReply:
        return StepReply(**self._plain_fields(), observation=from_json(self.observation), info=from_json(self.info))

    def _plain_fields(self) -> Json:
        episode_id, step, _, reward, done, _, grade, ending = self
        return {"id": episode_id, "step": step, "reward": reward, "done": done, "grade": grade, "ending": ending}

    def _splice(self, fields: Json) -> bytes:
        return b'%b,"info":%b,"observation":%b}' % (to_json(fields)[:-1], self.info, self.observation)
