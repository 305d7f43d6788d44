"""The environment contract: pure functions over an immutable, serialisable state."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, ClassVar, Generic, Literal

from pydantic import BaseModel, Field
from typing_extensions import TypeVar

from opsgym.errors import InvalidInput
from opsgym.types import Grade, Info, Json, Progress, Scenario
from opsgym.validation import parse
from opsgym_services.records import Record
from opsgym_services.tool import ToolCall


class Config(Record):
    """Rewards, budgets and thresholds. An environment adds its own, each with a default."""

    # Bounded because a fork replays every step on a server's processes.
    max_steps: int | None = Field(None, ge=1, le=1000, description="The step budget, if not the task's own.")


class Options(Record):
    """Choices about how a task is played, such as the agent's role. Most environments have none."""


ConfigT = TypeVar("ConfigT", bound=Config)
StateT = TypeVar("StateT", bound=BaseModel)
ActionT = TypeVar("ActionT", bound=BaseModel)
_RecordT = TypeVar("_RecordT", bound=Record)
OptionsT = TypeVar("OptionsT", bound=Options, default=Options)

Policy = Callable[[Json, Random], Json | None]
"""From an observation to an action, or to None to end the episode. It keeps no memory."""


@dataclass(frozen=True)
class Privileged:
    """A policy that reads the hidden state, which is rebuilt for it from the scenario."""

    act: Callable[[Any, Random], Json | None]


@dataclass(frozen=True)
class Task:
    """One job that an environment offers. A config may override its step budget."""

    description: str
    difficulty: Literal["easy", "medium", "hard"]
    max_steps: int


@dataclass(frozen=True)
class Chance:
    """The expected result of the best blind guess. It is calculated from the answers' distribution, not measured."""

    score: float
    success_rate: float


@dataclass(slots=True)
class Transition(Generic[StateT]):
    """What one step did. The reward is the sum of its named terms."""

    state: StateT
    rewards: dict[str, float]
    explanation: str
    """What happened, for the agent to read."""
    _: KW_ONLY
    tool_result: Json | None = None
    """What the action found out, which the agent gets in `info`."""
    valid: bool = True
    """False if the action was refused, as one with an unknown id is. It still costs the step."""
    ending: Literal["completed", "loop"] | None = None
    """Why the episode is over, won or lost, if it is. opsgym itself ends one whose steps have run out."""


class AgentInterface(ABC):
    """The prompts and tool schemas that a model or a person is given, and how a tool call becomes an action."""

    action_type: type[BaseModel]

    @abstractmethod
    def rules(self) -> str:
        """Everything that the grade depends on, written for the agent."""

    def describe(self, observation: Json, info: Info | None) -> str:
        """What a model or a person reads: the opening if there is no `info`, else the answer to a step.

        The reader has been given the rules, so an observation's copy of them is left out.
        """
        if "rules" in observation and observation["rules"] in (None, self.rules()):
            observation = {key: value for key, value in observation.items() if key != "rules"}
        view = json.dumps(observation, ensure_ascii=False)
        return f"{info['explanation']}\n{view}" if info else view

    def reply_schema(self) -> Json:
        """The JSON schema that a model's action must follow. It may be narrower than `action_type`'s."""
        return self.action_type.model_json_schema()

    def tools(self) -> list[Json]:
        """The functions offered to a model, each as `{name, description, parameters}`."""
        return [{"name": "act", "description": "Take one action.", "parameters": self.reply_schema()}]

    def action_from_call(self, name: str, arguments: Json) -> Json:
        """The action that a model means by calling one of `tools()`."""
        return arguments

    def tool_of(self, action: Json) -> str | None:
        """Which of `tools()` an action stands for. By default the only one, or the one that a field of it names."""
        if len(self.tool_names) == 1:
            return self.tool_names[0]
        return next((value for value in action.values() if value in self.tool_names), None)

    @cached_property
    def tool_names(self) -> tuple[str, ...]:
        return tuple(tool["name"] for tool in self.tools())


class Seat(AgentInterface):
    """One party's private view of each observation, and its part of each action.

    Its `describe` is given no info and must say all that the party needs, since a model is sent no earlier step.
    """

    role: str
    """Seats of one role are played by one agent in an evaluation."""
    path: tuple[str, ...]
    """The keys that lead to its part of the action. Null there means that its turn could not be parsed."""

    def part(self, action: Json | None) -> Json | None:
        """This seat's part of `action`."""
        for key in self.path:
            action = (action or {}).get(key)
        return action

    def put(self, action: Json, part: Json | None) -> Json:
        """A copy of `action` with this seat's part in it."""

        def nested(outer: Json, key: str, *rest: str) -> Json:
            return {**outer, key: nested(outer.get(key, {}), *rest) if rest else part}

        return nested(action, *self.path)


class Environment(AgentInterface, Generic[ConfigT, StateT, ActionT, OptionsT]):
    """One task under one config. An instance holds no episode and never changes."""

    name: ClassVar[str]
    version: ClassVar[int]
    """Raised whenever the same actions would give another episode. Scores of different versions are never pooled."""
    description: ClassVar[str]
    tasks: ClassVar[Mapping[str, Task]]
    """The first is the default."""
    policies: ClassVar[Mapping[str, Policy | Privileged]]
    """The built-in agents. The audit looks for `reference` and `noop`."""
    presets: ClassVar[Mapping[str, Json]] = {}
    """Extra paths for the OpenEnv routes, each with the options that it sets."""
    dataset_task: ClassVar["type[AnyEnvironment] | None"] = None
    """The class that plays a dataset's rows, if any. It has this one's name, version and config type."""
    web_view: ClassVar[Path | None] = None
    """A folder with the `view.js` that draws it in the web app. Its .js and .css files are served without a key."""
    slow_grade: bool = False
    """Grading takes more than a few milliseconds, so a server does it in another process."""
    growing_fields: ClassVar[tuple[str, ...]] = ()
    """The observation's lists that each step appends to, such as a history. A server stores each item only once."""
    checkpoint_steps: ClassVar[int] = 1
    """A server stores the state only this often, and replays the steps since then when it has no copy in memory."""
    reference_is_best: ClassVar[bool] = True
    """No agent can get a higher return than the reference. If one can, the audit leaves out its farming check."""
    audit_config: Json = {}
    """For a task that is slow at its default size: the config keys that the audit uses unless its caller sets them."""
    audit_seed_share: float = 1
    """The share of the audit's seeds that this task plays."""
    config_type: type[ConfigT]
    options_type: type[OptionsT] = Options  # type: ignore[assignment]
    state_type: type[StateT]
    action_type: type[ActionT]
    observation_type: type[BaseModel]

    def __init__(self, task: str | None = None, config: Json | None = None, options: Json | None = None) -> None:
        self.task = next(iter(self.tasks)) if task is None else task
        if self.task not in self.tasks:
            raise InvalidInput.unknown("task", task, self.tasks)
        self.config = _parsed(self.config_type, config, "config")
        self.options = _parsed(self.options_type, options, "options")
        self.max_steps = self.config.max_steps or self.tasks[self.task].max_steps

    @abstractmethod
    def generate(self, scenario: Scenario) -> StateT:
        """The first state. All randomness must come from `scenario.rng()`."""

    @abstractmethod
    def observe(self, state: StateT, progress: Progress) -> BaseModel | Json:
        """What the agent may see: an `observation_type`, or the same as plain JSON data, which is quicker.

        A caller gets that data as it is and may change it, so each list and dict in it must be new.
        """

    def service_call(self, state: StateT, action: ActionT) -> ToolCall | list[ToolCall] | None:
        """The service call that this action needs, or a list of independent calls, which a server runs concurrently."""
        return None

    @abstractmethod
    def settle(self, state: StateT, action: ActionT | None, result: Any, step: int) -> Transition[StateT]:
        """Play step number `step`, counted from 1.

        `action` is None for a model turn that could not be parsed. `result` is None unless `service_call`
        returned a call, and then it is the tool's output or its `ToolError`. A list of calls gives a list of results,
        in the same order.
        """

    @abstractmethod
    def grade(self, state: StateT) -> Grade:
        """Grade any state. Steps left unplayed count as doing nothing."""

    def final_return(self, state: StateT, grade: Grade) -> float | None:
        """What the rewards of an episode that ends with this grade must sum to, or None to leave them as they are.

        The ending adds the difference, as the reward term `settlement`. On one scenario it must rise with the score.
        """
        return None

    def solution(self, state: StateT) -> Json | None:
        """What the best play would have been, for a finished episode's view. A server runs it in another process."""
        return None

    def seats(self) -> Mapping[str, Seat]:
        """The parties that the agent plays, by the name of each one's view, if their views are private."""
        return {}

    def shortcuts(self) -> Mapping[str, Policy]:
        """For the audit: ways to play this task without doing the job. None may beat `chance()`."""
        return {}

    def chance(self) -> Chance | None:
        """For the audit: this task's chance level."""
        return None

    def with_other_answers(self, state: StateT, rng: Random) -> StateT | None:
        """For the audit: `state` with what is still hidden changed and all else kept, or None if nothing is hidden."""
        return None

    def with_prose(self, action: Json, text: str) -> Json | None:
        """For the audit: a copy of `action` with `text` in each of its prose fields, or None if the task has none.

        An empty `text` gives the action with an empty note. An action that takes no prose is returned unchanged, and
        so is one whose text is read in place of typed fields that it leaves out.
        """
        return None

    def prose_in(self, action: Json) -> list[str]:
        """For a judge: the prose that `action` holds. By default, the text in the fields that `with_prose` fills."""
        return [text for text in _replaced_by_blanks(action, self.with_prose(action, "")) if text.strip()]


AnyEnvironment = Environment[Any, Any, Any, Any]

_DEFAULTS: dict[type[Record], Any] = {}


def _replaced_by_blanks(before: Any, after: Any) -> list[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        return [text for key, value in before.items() for text in _replaced_by_blanks(value, after.get(key))]
    if isinstance(before, list) and isinstance(after, list):
        return [text for pair in zip(before, after, strict=False) for text in _replaced_by_blanks(*pair)]
    return [before] if isinstance(before, str) and after == "" else []


def _parsed(model: type[_RecordT], overrides: Json | None, subject: str) -> _RecordT:
    """Defaults are cached, because a server makes an environment for each episode and most override nothing."""
    if overrides:
        return parse(model, overrides, subject)
    defaults: _RecordT = _DEFAULTS.get(model) or _DEFAULTS.setdefault(model, parse(model, {}, subject))
    return defaults
