"""Checks an evaluation before it is queued, so that a mistake is refused now and not found in the morning."""

from opsgym import registry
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
    agents = [*environment.policies, *settings.models]
    if request.agent not in agents:
        raise InvalidInput.unknown("agent", request.agent, agents)
    if agents.count(request.agent) > 1:
        raise InvalidInput("ambiguous_agent", f"{request.agent!r} is both a policy and a model. Rename the model.")

    # The whole config is stored, so the evaluation's record says what its scores mean.
    config, options = env.config.model_dump(mode="json"), env.options.model_dump(mode="json")
    request = request.replace(tasks=tasks, config=config, options=options)
    if request.total > settings.max_trials:
        detail = f"That is more than the {settings.max_trials:,} trials that one evaluation may have (max_trials)."
        raise InvalidInput("too_many_trials", detail)
    parse(NewEpisode, {"env": request.env, "seed": request.seed + request.episodes - 1}, "request")
    return evaluations.add(project, request, environment.version)
