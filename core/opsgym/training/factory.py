"""Adapts any environment to the `environment_factory` of TRL's `GRPOTrainer`."""

import inspect
import json
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Self

from opsgym import registry
from opsgym.agents import messages
from opsgym.env import Env, make
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput, OpsgymError
from opsgym.types import Json

_OVER = "The episode is over. Call no more tools."
_SCALARS: dict[str, Any] = {"string": str, "integer": int, "number": float, "boolean": bool, "object": dict}


class _Rollout:
    """TRL offers the model every public method except `reset` and `get_reward` as a tool, so add no others."""

    def __init__(self, definition: AnyEnvironment, env: Env) -> None:
        self._definition = definition
        self._env = env
        self._failed = False

    def reset(self, seed: int, **row: Any) -> str:
        self._failed = True  # if the reset raises, the previous episode's score must not be given again
        observation = self._env.reset(seed)
        self._failed = False
        return self._definition.describe(observation, None)

    def get_reward(self) -> float | None:
        """Returns the episode's score, or None if the server cannot give it one. TRL leaves out a rollout with None."""
        try:
            score = self._env.end()["score"]
        except OpsgymError:
            self._failed = True
            return None
        return None if self._failed else score

    def _call(self, name: str, arguments: Json) -> str:
        if self._failed or self._env.grade():
            return _OVER
        try:
            return self._step(self._definition.action_from_call(name, arguments))
        except OpsgymError:
            self._failed = True  # TRL would show the error to the model and score the episode as the model's own work
            raise

    def _step(self, action: Json) -> str:
        error_text = ""
        try:
            observation, _, done, info = self._env.step(action)
        except InvalidInput as error:  # it costs a step, as in an evaluation
            error_text = f"{error}\n"
            observation, _, done, info = self._env.step(None)
        return error_text + self._definition.describe(observation, info) + (f"\n{_OVER}" if done else "")


class EnvironmentFactory:
    """Takes what `opsgym.make` takes. Give it to `GRPOTrainer` as `environment_factory`, with `rows()` as the data.

    A rollout's reward is its score. Reading the reward ends the episode. Any episode still open is ended by `close`,
    by the end of a `with` block, or when the program exits.
    """

    def __init__(self, env: str, task: str | None = None, **settings: Any) -> None:
        inspect.signature(make).bind(env, task, **settings)  # a misspelt name must fail now, and not in the trainer
        self._definition = registry.find(env)(task, settings.get("config"), settings.get("options"))
        self._make = partial(make, env, task, **settings)
        methods = {tool["name"]: _method(tool) for tool in self._definition.tools()}
        if taken := methods.keys() & vars(_Rollout).keys():
            raise InvalidInput(
                "reserved_tool", f"TRL keeps the name {min(taken)!r} for itself, so no tool may have it."
            )
        self._type = type(env, (_Rollout,), methods)
        self._envs: list[Env] = []
        weakref.finalize(self, _close, self._envs)

    def __call__(self) -> Any:
        self._envs.append(self._make())
        return self._type(self._definition, self._envs[-1])

    def rows(self, count: int, *, seed: int = 0) -> list[Json]:
        """Returns `count` dataset rows. TRL gives all the rollouts of a group the same row, and so the same seed."""
        prompt = [messages.system(self._definition, native_tools=True), {"role": "user", "content": ""}]
        return [{"prompt": prompt, "seed": each} for each in range(seed, seed + count)]

    def close(self) -> None:
        _close(self._envs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _close(envs: list[Env]) -> None:
    for env in envs:
        with suppress(OpsgymError):  # a server that cannot end an episode now ends it once it has been idle
            env.close()


def _method(tool: Json) -> Callable[..., str]:
    """TRL derives a tool's schema from a method's signature and docstring, so those are built from our schema."""

    def call(self: _Rollout, /, **arguments: Any) -> str:
        return self._call(tool["name"], arguments)

    schema, kind = tool["parameters"], inspect.Parameter
    fields = schema.get("properties", {})
    hints = {name: _hint(each) for name, each in fields.items()}
    defaults = {name: kind.empty if name in schema.get("required", ()) else None for name in fields}
    parameters = [kind(name, kind.KEYWORD_ONLY, annotation=hints[name], default=defaults[name]) for name in fields]
    call.__signature__ = inspect.Signature([kind("self", kind.POSITIONAL_ONLY), *parameters])  # type: ignore[attr-defined]
    lines = "".join(f"\n    {name}: {_description(name, each, schema)}" for name, each in fields.items())
    call.__name__, call.__annotations__ = tool["name"], hints
    call.__doc__ = tool["description"] + (f"\n\nArgs:{lines}" if lines else "")
    return call


def _hint(schema: Json) -> Any:
    if "enum" in schema:
        return Literal[tuple(schema["enum"])]
    kinds = [each.get("type") for each in schema.get("anyOf", [schema])]
    return list if "array" in kinds else next((_SCALARS[each] for each in map(str, kinds) if each in _SCALARS), dict)


def _description(name: str, schema: Json, tool_schema: Json) -> str:
    """A type hint cannot hold a nested schema, so the description does."""
    text = " ".join(schema.get("description", name).split())
    if _hint(schema) not in (list, dict):
        return text
    definitions = {"$defs": tool_schema["$defs"]} if "$defs" in tool_schema else {}
    return f"{text}, with this schema: {json.dumps(schema | definitions)}"
