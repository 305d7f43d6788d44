"""A step's outcome. Its observation is most of what is stored and sent, so that is encoded once and spliced in."""

from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from opsgym.episode import Episode
from opsgym.types import Ending, Grade, Info, Json
from opsgym.wire.episodes import EpisodeRecord, NewStep, Step, StepReply

_checked = TypeAdapter(Info).validate_python  # an environment's mistake must fail its step, and not be stored


class Played(NamedTuple):
    """The fields of a `StepReply`."""

    id: str
    step: int
    observation: bytes
    reward: float
    done: bool
    info: Info
    grade: Grade | None
    ending: Ending | None

    @classmethod
    def now(cls, episode_id: str, after: Episode, info: Info) -> Self:
        at, view = after.progress, after.env.observe(after.state, after.progress)
        observation = view.__pydantic_serializer__.to_json(view)
        return cls(episode_id, at.step_count, observation, at.last_reward, at.done, _checked(info), at.grade, at.ending)

    @classmethod
    def earlier(cls, record: EpisodeRecord, step: Step) -> Self:
        grade, ending = (record.grade, record.ending) if step.done else (None, None)
        return cls(record.id, step.step, to_json(step.observation), step.reward, step.done, step.info, grade, ending)

    def stored(self, request: NewStep) -> bytes:
        """As a `Step`."""
        facts = {"step": self.step, "action": request.action, "reward": self.reward, "done": self.done}
        return self._encoded(facts | {"info": self.info, "turn": request.turn, "usage": request.usage})

    def sent(self) -> bytes:
        """As a `StepReply`."""
        return self._encoded(self._facts())

    def reply(self) -> StepReply:
        return StepReply(**self._facts(), observation=from_json(self.observation))

    def _facts(self) -> dict[str, Any]:
        facts = self._asdict()
        del facts["observation"]
        return facts

    def _encoded(self, facts: Json) -> bytes:
        return b'%b,"observation":%b}' % (to_json(facts)[:-1], self.observation)
