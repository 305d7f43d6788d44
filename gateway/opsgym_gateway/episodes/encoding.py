"""A step's outcome. Its observation and info are most of what is stored and sent, so they are encoded once."""

from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from opsgym.api.episodes import EpisodeRecord, NewStep, Step, StepReply
from opsgym.episode import Episode, ServiceCalls
from opsgym.types import Ending, Grade, Info, Json, Progress
from opsgym_services.tool import ToolCall, ToolError, ToolResult

_check = TypeAdapter(Info).validate_python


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
    """The fields of a `StepReply`."""

    id: str
    step: int
    observation: bytes
    reward: float
    done: bool
    info: bytes
    grade: Grade | None
    ending: Ending | None

    @classmethod
    def now(cls, episode_id: str, after: Episode, info: Info) -> Self:
        at, view = after.progress, after.env.observe(after.state, after.progress)
        observation = view.model_dump_json().encode()
        told = to_json(_check(info))  # an environment's mistake must fail its step, and not be stored
        return cls(episode_id, at.step_count, observation, at.last_reward, at.done, told, at.grade, at.ending)

    @classmethod
    def failed(cls, episode_id: str, before: Episode, at: Progress) -> Self:
        """The agent is not shown the exception, whose text may hold hidden state."""
        explanation = "The environment failed, so the episode ends with no score. The server's log has the cause."
        told = to_json(Info(explanation=explanation, reward_breakdown={}, tool_result=None, valid=True))
        return cls(episode_id, at.step_count, to_json(before.observe()), 0, True, told, at.grade, at.ending)

    @classmethod
    def earlier(cls, record: EpisodeRecord, step: Step) -> Self:
        grade, ending = (record.grade, record.ending) if step.done else (None, None)
        observation, info = to_json(step.observation), to_json(step.info)
        return cls(record.id, step.step, observation, step.reward, step.done, info, grade, ending)

    def stored(self, request: NewStep, service_calls: list[Json] | None) -> bytes:
        """As a `Step`."""
        facts = {"step": self.step, "action": request.action, "reward": self.reward, "done": self.done}
        facts |= {"turn": request.turn, "usage": request.usage, "service_calls": service_calls}
        return self._encoded(facts | {"by": request.by} if request.by else facts)

    def sent(self) -> bytes:
        """As a `StepReply`."""
        return self._encoded(self._facts())

    def reply(self) -> StepReply:
        return StepReply(**self._facts(), observation=from_json(self.observation), info=from_json(self.info))

    def _facts(self) -> dict[str, Any]:
        facts = self._asdict()
        del facts["observation"], facts["info"]
        return facts

    def _encoded(self, facts: Json) -> bytes:
        return b'%b,"info":%b,"observation":%b}' % (to_json(facts)[:-1], self.info, self.observation)
