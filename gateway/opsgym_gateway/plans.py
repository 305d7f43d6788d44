"""Works out which tasks an evaluation plays, and by which rules."""

from collections.abc import Mapping

from opsgym import registry
from opsgym.api.evaluations import EVERY_ENV, EvaluationTask, NewEvaluation
from opsgym.environment import AnyEnvironment
from opsgym.errors import InvalidInput
from opsgym.types import Json
from opsgym.validation import merged


def rules_for(request: NewEvaluation, defaults: Mapping[str, Json]) -> list[AnyEnvironment]:
    """An environment for each task. `defaults` are the server's own configs."""
    names = [request.env] if isinstance(request.env, str) else list(dict.fromkeys(request.env))
    alone = isinstance(request.env, str) and request.env != EVERY_ENV
    if EVERY_ENV in names:
        names = registry.names()
    if not names:
        raise InvalidInput("invalid_request", f"Name at least one environment, or {EVERY_ENV!r}.")
    tasks = _tasks(names, request.tasks)
    configs, options = (
        {names[0]: given} if alone else _by_environment(field, given, names)
        for field, given in (("config", request.config), ("options", request.options))
    )
    return [
        registry.find(env)(task, merged(defaults.get(env, {}), configs.get(env, {})), options.get(env))
        for env, task in tasks
    ]


def plan_of(envs: list[AnyEnvironment], secret_id: str | None) -> list[EvaluationTask]:
    """The whole config is kept, so the evaluation's record says what its scores mean."""
    several = len({env.name for env in envs}) > 1
    return [
        EvaluationTask(
            name=f"{env.name}/{env.task}" if several else env.task,
            env=env.name,
            task=env.task,
            version=env.version,
            config=env.config.model_dump(mode="json"),
            options=env.options.model_dump(mode="json"),
            secret_id=secret_id,
        )
        for env in envs
    ]


def _tasks(envs: list[str], wanted: list[str]) -> list[tuple[str, str]]:
    known = [(env, task) for env in envs for task in registry.find(env).tasks]
    chosen = []
    for name in wanted:
        if not (matches := [(env, task) for env, task in known if name in (task, f"{env}/{task}")]):
            raise InvalidInput.unknown("task", name, [task for _, task in known])
        chosen += matches
    return list(dict.fromkeys(chosen or known))


def _by_environment(field: str, given: Json, envs: list[str]) -> dict[str, Json]:
    for name, section in given.items():
        if name not in envs or not isinstance(section, dict):
            detail = f"With several environments, {field} has a section for each: {', '.join(envs)}. Not {name[:80]!r}."
            raise InvalidInput(f"invalid_{field}", detail, envs)
    return given
