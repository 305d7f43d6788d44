"""Validates an evaluation, plans its tasks and queues it, or resumes one."""

from collections.abc import Iterable, Mapping

from opsgym import registry
from opsgym.api.episodes import NewEpisode
from opsgym.api.evaluations import EVERY_ENV, Caps, EvaluationTask, NewEvaluation
from opsgym.choices import DATASET_TASK
from opsgym.environment import AnyEnvironment, Privileged
from opsgym.errors import Conflict, InvalidInput
from opsgym.private_split import SplitSecret
from opsgym.types import Json
from opsgym.validation import merged, parse
from opsgym_gateway.context import Context
from opsgym_gateway.datasets import evaluation_on
from opsgym_storage.redis.shards import hashed_key


def submit(context: Context, project: str, request: NewEvaluation, key: str | None) -> str:
    """Queue an evaluation and return its id. It is fully validated first, so that mistakes are reported at once."""
    settings = context.settings
    if request.dataset:
        request, options = evaluation_on(context.datasets.get(project, request.dataset), request)
        config = merged(context.configs.get(str(request.env), {}), request.config)
        envs = [registry.create(str(request.env), DATASET_TASK, config, options)]
    else:
        envs = _envs_for(request, context.configs)
    for env in envs:
        if not isinstance(request.agent, str):
            request = request.replace(agent=_agents_by_role(env, request.agent))
        _check_agents(env, request, settings.models)
    if len(envs) * request.episodes * request.trials > settings.max_trials:
        detail = f"That is more than the {settings.max_trials:,} trials that one evaluation may have (max_trials)."
        raise InvalidInput("too_many_trials", detail)
    last = {"env": envs[0].name, "seed": request.seed + request.episodes - 1, "agent": request.label}
    parse(NewEpisode, last, "request")  # checks that the last seed and the agent's label are within bounds
    models = {
        name: settings.models[name] for name in request.agents if name in settings.models and not request.external
    }
    plan = _plan_of(envs, SplitSecret.load(settings).id if request.split == "private" else None)
    return context.evaluations.add(project, request, plan, models, key and hashed_key("key", "", key))


def resume(context: Context, project: str, evaluation_id: str, caps: Caps) -> None:
    """Resume an evaluation, unless its environment's version, its split secret or its model has changed."""
    evaluation, plan = context.reports.plan(project, evaluation_id)
    if evaluation.dataset:
        context.datasets.get(project, evaluation.dataset)  # it raises if that version has been deleted
    for task in plan:
        if (version := registry.find(task.env).version) != task.version:
            detail = f"The evaluation ran on version {task.version} of {task.env}, which is now {version}."
            raise Conflict("version_mismatch", f"{detail} Start a new one.")
        if task.secret_id and task.secret_id != SplitSecret.load(context.settings).id:
            detail = "The evaluation was run under another OPSGYM_SPLIT_SECRET. Start a new one."
            raise Conflict("version_mismatch", detail)
    for name, model in () if evaluation.external else evaluation.models.items():
        if name not in context.settings.models or context.settings.models[name].model != model:
            detail = (
                f"The evaluation needs {model!r} under the name {name!r}, which this server's OPSGYM_MODELS lacks. "
                f"If it was started on the command line with no --url, resume it there: "
                f"opsgym evaluations resume {evaluation.id}"
            )
            raise Conflict("model_changed", detail)
    context.evaluations.resume(evaluation.id, caps)


def _check_agents(env: AnyEnvironment, request: NewEvaluation, models: Iterable[str]) -> None:
    if request.external:
        if request.label in env.policies:  # `compare` would take it for the real one
            raise InvalidInput("ambiguous_agent", f"{request.label!r} is a built-in agent. Choose another name.")
        return
    known = [*env.policies, *models]
    for name in request.agents:
        if name not in known:
            raise InvalidInput.unknown("agent", name, known)
        if known.count(name) > 1:
            raise InvalidInput("ambiguous_agent", f"{name!r} is both a policy and a model. Rename the model.")


def _agents_by_role(env: AnyEnvironment, names: dict[str, str]) -> str | dict[str, str]:
    """Order the agents by role, or return one name if it has every role, so that equal teams get equal labels."""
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


def _envs_for(request: NewEvaluation, defaults: Mapping[str, Json]) -> list[AnyEnvironment]:
    """An environment instance for each task. `defaults` holds the server's config for each environment."""
    names = [request.env] if isinstance(request.env, str) else list(dict.fromkeys(request.env))
    is_single = isinstance(request.env, str) and request.env != EVERY_ENV
    if EVERY_ENV in names:
        names = registry.names()
    if not names:
        raise InvalidInput("invalid_request", f"Name at least one environment, or {EVERY_ENV!r}.")
    tasks = _tasks(names, request.tasks)
    configs, options = (
        {names[0]: given} if is_single else _by_environment(field, given, names)
        for field, given in (("config", request.config), ("options", request.options))
    )
    return [
        registry.find(env)(task, merged(defaults.get(env, {}), configs.get(env, {})), options.get(env))
        for env, task in tasks
    ]


def _plan_of(envs: list[AnyEnvironment], secret_id: str | None) -> list[EvaluationTask]:
    """Each task stores its whole config, so that its scores stay meaningful if the defaults change."""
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
