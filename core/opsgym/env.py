"""`opsgym.make` and the `Env` that it returns, which plays episodes in this process or on a server."""

import copy
from typing import TYPE_CHECKING, Any, Protocol, Self

from opsgym import registry
from opsgym.environment import AnyEnvironment
from opsgym.episode import Episode
from opsgym.errors import Conflict, InvalidInput
from opsgym.types import Grade, Info, Json, Progress, Seed, Split
from opsgym.validation import clean, parse
from opsgym_services.records import Record

if TYPE_CHECKING:
    from opsgym.agents.formats import ToolFormat
    from opsgym.api.episodes import Turn, Usage

_OVER = "The episode is over."


class _ResetArguments(Record):
    split: Split
    seed: Seed


class EnvBackend(Protocol):
    """Where an `Env`'s episodes are played."""

    @property
    def environment(self) -> AnyEnvironment: ...
    @property
    def progress(self) -> Progress: ...
    def start(self, split: Split, seed: int) -> Json: ...
    def step(self, action: Json | None, turn: "Turn | None", usage: "Usage | None") -> tuple[Json, Info]: ...
    def end(self) -> None: ...
    def hidden_state(self) -> Json | None: ...
    def fork(self) -> Self: ...


class InProcess:
    _episode: Episode

    def __init__(self, env: AnyEnvironment) -> None:
        self.environment = env

    @property
    def progress(self) -> Progress:
        return self._episode.progress

    def start(self, split: Split, seed: int) -> Json:
        env, key = self.environment, None
        if split == "private":
            from opsgym.private_split import SplitSecret  # the settings are slow to import, and nothing else needs them
            from opsgym.settings import Settings

            key = SplitSecret.load(Settings.load()).scenario_key(env.name, env.task, seed)
        self._episode = Episode.start(env, split, seed, key)
        return self._episode.observe()

    def step(self, action: Json | None, turn: object, usage: object) -> tuple[Json, Info]:
        self._episode, info = self._episode.step(clean(action))
        return self._episode.observe(), info

    def end(self) -> None:
        self._episode = self._episode.end("ended_by_caller")

    def hidden_state(self) -> Json:
        return self._episode.state.model_dump(mode="json")

    def fork(self) -> Self:
        return copy.copy(self)


class Env:
    """Plays one episode at a time. Get one from `opsgym.make`, or as the argument of an agent program.

    The methods for models import their helpers when they are called, since those are slow to load.
    """

    def __init__(self, backend: EnvBackend, split: Split) -> None:
        self._backend = backend
        self._split = parse(_ResetArguments, {"split": split, "seed": 0}, "reset").split
        self._last_seed: int | None = None
        self._first_observation: Json | None = None
        self._steps: list[Json] = []
        self._turn: Turn | None = None  # what `record` has been given for the next step, as is the usage
        self._usage: Usage | None = None

    def reset(self, seed: int | None = None) -> Json:
        """Start an episode and return its observation. The default seed is 0, then the last seed plus 1."""
        if seed is None:
            seed = 0 if self._last_seed is None else self._last_seed + 1
        seed = parse(_ResetArguments, {"split": self._split, "seed": seed}, "reset").seed
        observation = self._backend.start(self._split, seed)
        self._last_seed, self._first_observation, self._steps = seed, observation, []
        self._turn = self._usage = None
        return observation

    def step(self, action: Json | None) -> tuple[Json, float, bool, Info]:
        """Play an action and return `(observation, reward, done, info)`.

        A wrong action is a step like any other, and None counts as an invalid one. A value that does not fit
        the action's schema raises `InvalidInput`, and a step after the end raises `Conflict`. Neither changes anything.
        """
        observation, info = self._started.step(action, self._turn, self._usage)
        self._turn = self._usage = None
        progress = self._backend.progress
        self._steps.append({"action": action, "observation": observation, "reward": progress.last_reward, "info": info})
        return observation, progress.last_reward, progress.done, info

    @property
    def observation(self) -> Json:
        """The latest observation."""
        return self._steps[-1]["observation"] if self._steps else self._first()

    @property
    def steps(self) -> list[Json]:
        """The episode's steps so far, each as `{action, observation, reward, info}`."""
        return list(self._steps)

    @property
    def done(self) -> bool:
        return self._started.progress.done

    def rules(self) -> str:
        """Everything that the grade depends on, written for a system prompt."""
        return self._backend.environment.rules()

    def prompt(self) -> str:
        """The task as a first user message. It lists any steps played so far, so that a model can go on from them."""
        from opsgym.agents.messages import recap

        return recap(self._backend.environment, self._first(), self._steps)

    def tools(self, format: "ToolFormat" = "chat") -> list[Json]:
        """The tools for the API "chat", "responses" or "messages", or "plain" as `{name, description, parameters}`."""
        from opsgym.agents.formats import tools_in

        return tools_in(format, self._backend.environment.tools())

    def call(self, call: Any, arguments: Json | str | None = None) -> str:
        """Play a provider's tool call, or a tool's name with its arguments, and return the text to answer it with.

        A malformed call costs an invalid step, and the text says why. After the end, a call plays nothing.
        """
        from opsgym.agents import formats, model, parsing
        from opsgym.api.episodes import Turn

        if self.done:
            return _OVER
        env = self._backend.environment
        call = formats.read_tool_call({"name": call, "arguments": arguments} if isinstance(call, str) else call)
        action, turn = parsing.read_call(env, call, self._turn)
        self._turn = turn
        try:
            observation, _, done, info = self.step(action)
        except InvalidInput as refusal:  # the call or its turn is past one of the limits
            self._turn = turn = model.shortened(turn or Turn(continued=True), refusal)
            observation, _, done, info = self.step(None)
        lines = turn.error if turn else None, env.describe(observation, info), _OVER if done else None
        return "\n".join(filter(None, lines))

    def record(self, response: Any = None, *, usage: Any = None) -> None:
        """Keep a model's turn and its usage, which a server stores with the next step. Neither is graded.

        `response` is a provider's whole response, an assistant message or text. `usage` replaces the one in it.
        """
        from opsgym.agents import formats
        from opsgym.api.episodes import Usage

        turn, reported = (self._turn, None) if response is None else formats.read_response(response)
        parts = [each for each in (self._usage, formats.read_usage(usage) or reported) if each]
        self._turn, self._usage = turn, Usage.total(parts) if parts else None

    def end(self) -> Grade:
        """End the episode now, unless it is over, and return its grade."""
        if not self._started.progress.done:
            self._backend.end()
        grade = self.grade()
        assert grade is not None
        return grade

    def grade(self) -> Grade | None:
        """`{score, success, breakdown, causes}`, or None until the episode is over."""
        return copy.deepcopy(self._started.progress.grade)

    def state(self) -> Json:
        """The episode's counters and ending, with the hidden state under `state`. Never show it to an agent."""
        return {**self._started.progress.model_dump(mode="json"), "state": self._backend.hidden_state()}

    def fork(self) -> "Env":
        """An independent copy that goes on from this step."""
        fork = copy.copy(self)
        fork._backend, fork._steps = self._started.fork(), self.steps
        return fork

    def close(self) -> None:
        """End an unfinished episode, so that it stops counting against a server's limit of live episodes."""
        if self._first_observation is not None:
            self.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _started(self) -> EnvBackend:
        self._first()
        return self._backend

    def _first(self) -> Json:
        if self._first_observation is None:
            raise Conflict("no_episode", "There is no episode yet. Call reset() first.")
        return self._first_observation


def make(
    env: str,
    task: str | None = None,
    *,
    split: Split = "train",
    config: Json | None = None,
    options: Json | None = None,
    dataset: str | None = None,
    url: str | None = None,
    api_key: str | None = None,
) -> Env:
    """An environment in this process, or on the server at `url`, on its first task unless one is named.

    `config` overrides rewards and budgets; keys that it leaves out keep their defaults. A `dataset` needs a server.
    """
    if url is None:
        if dataset is not None:
            raise InvalidInput("no_dataset", "A server holds the datasets. Run `opsgym serve`, and give its `url`.")
        return Env(InProcess(registry.find(env)(task, config, options)), split)

    from opsgym.client import Client, remote

    return Env(remote.Remote(Client(url, api_key=api_key), env, task, config, options, dataset), split)
