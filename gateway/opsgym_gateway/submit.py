"""Checks an evaluation before it is queued, so that a mistake is refused now and not found in the morning."""

from opsgym import registry
from opsgym.contract import AnyEnvironment, Privileged
from opsgym.errors import InvalidInput
from opsgym.settings import Settings
from opsgym.validation import parse
from opsgym.wire.episodes import NewEpisode
from opsgym.wire.evaluations import NewEvaluation
from opsgym_storage.evaluations import Evaluations


def submit(project: str, request: NewEvaluation, evaluations: Evaluations, settings: Settings) -> str:
    environment = registry.find(request.env)
    tasks = list(dict.fromkeys(request.tasks or environment.tasks))
    env, *_ = (environment(task, request.config, request.options) for task in tasks)
    agent = request.agent if isinstance(request.agent, str) else _team(env, request.agent)
    known = [*env.policies, *settings.models]
    for name in [agent] if isinstance(agent, str) else agent.values():
        if name not in known:
            raise InvalidInput.unknown("agent", name, known)
        if known.count(name) > 1:
            raise InvalidInput("ambiguous_agent", f"{name!r} is both a policy and a model. Rename the model.")

    # The whole config is stored, so the evaluation's record says what its scores mean.
    config, options = env.config.model_dump(mode="json"), env.options.model_dump(mode="json")
    request = request.replace(agent=agent, tasks=tasks, config=config, options=options)
    if request.total > settings.max_trials:
        detail = f"That is more than the {settings.max_trials:,} trials that one evaluation may have (max_trials)."
        raise InvalidInput("too_many_trials", detail)
    last = {"env": request.env, "seed": request.seed + request.episodes - 1, "agent": request.label}
    parse(NewEpisode, last, "request")
    return evaluations.add(project, request, environment.version)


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
