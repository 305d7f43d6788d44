"""A step's outcome. Its observation and info are most of what is stored and sent, so they are encoded once."""

from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from opsgym.api.episodes import EpisodeRecord, NewStep, Step, StepReply
from opsgym.episode import Episode
from opsgym.types import Ending, Grade, Info, Json, Progress

_check = TypeAdapter(Info).validate_python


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
        observation = view.__pydantic_serializer__.to_json(view)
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

    def stored(self, request: NewStep) -> bytes:
        """As a `Step`."""
        facts = {"step": self.step, "action": request.action, "reward": self.reward, "done": self.done}
        return self._encoded(
            facts | {"turn": request.turn, "usage": request.usage} | ({"by": request.by} if request.by else {})
        )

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
