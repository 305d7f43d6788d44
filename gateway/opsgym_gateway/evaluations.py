"""Validates an evaluation, plans its tasks and queues it, or resumes one."""

from collections.abc import Mapping

from opsgym import registry
from opsgym.api.episodes import NewEpisode
from opsgym.api.evaluations import EVERY_ENV, Caps, EvaluationTask, NewEvaluation
from opsgym.environment import AnyEnvironment, Privileged
from opsgym.errors import Conflict, InvalidInput
from opsgym.private_split import SplitSecret
from opsgym.types import Json
from opsgym.validation import merged, parse
from opsgym_gateway.context import Context
from opsgym_storage.redis.episodes import hashed_key


def submit(context: Context, project: str, request: NewEvaluation, key: str | None) -> str:
    settings, envs = context.settings, rules_for(request, context.configs)
    for env in envs:
        request = request if isinstance(request.agent, str) else request.replace(agent=_team(env, request.agent))
        known = [*env.policies, *settings.models]
        for name in request.agents:
            if name not in known:
                raise InvalidInput.unknown("agent", name, known)
            if known.count(name) > 1:
                raise InvalidInput("ambiguous_agent", f"{name!r} is both a policy and a model. Rename the model.")
    if len(envs) * request.episodes * request.trials > settings.max_trials:
        detail = f"That is more than the {settings.max_trials:,} trials that one evaluation may have (max_trials)."
        raise InvalidInput("too_many_trials", detail)
    last = {"env": envs[0].name, "seed": request.seed + request.episodes - 1, "agent": request.label}
    parse(NewEpisode, last, "request")
    models = {name: settings.models[name] for name in request.agents if name in settings.models}
    plan = plan_of(envs, SplitSecret.load(settings).id if request.split == "private" else None)
    return context.evaluations.add(project, request, plan, models, key and hashed_key("key", "", key))


def resume(context: Context, project: str, evaluation_id: str, caps: Caps) -> None:
    """Refused if the new trials would not be like the old."""
    evaluation, plan = context.reports.plan(project, evaluation_id)
    for part in plan:
        if (version := registry.find(part.env).version) != part.version:
            detail = f"It was run on version {part.version} of {part.env}, which is now {version}. Start a new one."
            raise Conflict("version_mismatch", detail)
        if part.secret_id and part.secret_id != SplitSecret.load(context.settings).id:
            raise Conflict("version_mismatch", "It was run under another OPSGYM_SPLIT_SECRET. Start a new one.")
    for name, model in evaluation.models.items():
        if name not in context.settings.models or context.settings.models[name].model != model:
            detail = (
                f"It needs {model!r} under the name {name!r}, which this server's OPSGYM_MODELS lacks. If it was begun "
                f"on the command line with no --url, go on there: opsgym evaluations resume {evaluation.id}"
            )
            raise Conflict("model_changed", detail)
    context.evaluations.resume(evaluation.id, caps)


def _team(env: AnyEnvironment, names: dict[str, str]) -> str | dict[str, str]:
    """The agents in the environment's order of roles, or the one agent if it has them all, so like pools with like."""
    roles = list(dict.fromkeys(seat.role for seat in env.seats().values()))
    if not roles:
        raise InvalidInput("no_roles", f"{env.name} has no roles, so it takes one agent.")
    if names.keys() != set(roles):
        raise InvalidInput(
            "wrong_roles", f"Name an agent for each role in play, and no other: {', '.join(roles)}.", roles
        )
    if len(set(names.values())) == 1:
        return names[roles[0]]
    for name in names.values():
        if isinstance(env.policies.get(name), Privileged):
            detail = f"{name!r} plans from the hidden state, so it cannot share an episode with another agent."
            raise InvalidInput("privileged_agent", detail)
    return {role: names[role] for role in roles}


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
