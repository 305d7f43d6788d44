"""Chooses the agent that this command plays itself: a program, or with `--url` a model that it was given."""

import hashlib
import json
from functools import cache

from opsgym.api.evaluations import ACTIVE, Evaluation, External, NewEvaluation
from opsgym.client import Client
from opsgym.errors import Conflict, InvalidInput, Unauthorized
from opsgym.settings import Settings
from opsgym.types import Json
from opsgym_cli.connect import connect
from opsgym_cli.evaluation import models, programs
from opsgym_cli.evaluation.request import EvalArguments, policies_of
from opsgym_cli.options import ProgramFlags, Server
from opsgym_cli.render import hints
from opsgym_worker.external.agents import ExternalAgent, Program

_CONCURRENCY, _TRIAL_SECONDS = 8, 600
_MODEL_SETUP = {"model", "api", "actions", "response_format", "temperature", "max_tokens", "extra_body"}


def agent_for(
    settings: Settings, arguments: EvalArguments, flags: ProgramFlags, server: Server | None
) -> ExternalAgent | None:
    """None if a worker plays the evaluation."""
    request, given = arguments.request, arguments.endpoint

    @cache
    def configured() -> list[str]:
        if not server:
            return list(settings.models)
        with connect(server) as client:
            return client.server_models()

    if any(programs.is_program(name, beside_model=bool(given)) and name not in configured() for name in request.agents):
        if not isinstance(request.agent, str):
            raise InvalidInput("invalid_agents", "A program plays every role. To give it only one, use --role.")
        if given or request.system_prompt or request.sampling.model_dump(exclude_none=True):
            detail = "A program chooses its own model, prompt and sampling, so leave out the flags for those."
            raise InvalidInput("invalid_flags", detail)
        return _program(request.agent, flags)
    _refuse_program_flags(flags)
    if not (server and given):
        return None
    if given.keys() == {"model"} and given["model"] in (*settings.models, *configured()):
        return None
    try:
        return _models(settings, given, request)
    except InvalidInput as error:
        if error.code == "incomplete_model" and given.keys() == {"model"}:
            return None  # the server's refusal lists the names that it has
        raise


def to_submit(request: NewEvaluation, own: ExternalAgent | None, name: str | None) -> NewEvaluation:
    """A program's results go under `name`, so that a gate can tell two releases of one file apart."""
    if own and own.program:
        return request.replace(external=own.setup, agent=own.setup.program if name is None else name)
    if name is not None:
        raise InvalidInput("invalid_flags", "--name is for a program. Beside --model, --agent gives the name.")
    return request.replace(external=own.setup) if own else request


def agent_to_resume(
    evaluation: Evaluation, program: str | None, given: Json, flags: ProgramFlags, server: Server | None
) -> ExternalAgent | None:
    """What to run and where to send a key come only from the user, never from the server's copy of the evaluation."""
    began, agent = evaluation.external, None
    if not began:
        if program:
            raise InvalidInput("not_external", "Workers play this evaluation, so leave out --agent.")
        models.check_resume_flags(given, server)
    elif program:
        agent = _program(program, flags)
    elif began.program:
        raise InvalidInput("missing_program", f"Name its program again: {hints.resume(evaluation, server)}")
    elif began.models:
        agent = _models(Settings.load(), {"model": _model_name(began)} | given, evaluation)
    if not program:
        _refuse_program_flags(flags)
    if began and agent and (agent.setup.digest, agent.setup.models) != (began.digest, began.models):
        what = "The program's source" if program else "The model, or one of its flags,"
        detail = f"{what} is not what this evaluation began with. Restore it, or start a new evaluation."
        raise Conflict("agent_changed", detail)
    return agent


def resume(client: Client, evaluation: Evaluation, **caps: float | None) -> Evaluation:
    """A caller with no key may not resume an evaluation, but can go on claiming the trials of one that is active."""
    try:
        return client.resume(evaluation.id, **caps)
    except Unauthorized:
        if evaluation.external and evaluation.status in ACTIVE and not caps:
            return evaluation
        raise


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _program(name: str, flags: ProgramFlags) -> ExternalAgent:
    function, source = programs.load(name)
    program = Program(function, flags.concurrency or _CONCURRENCY, flags.trial_timeout or _TRIAL_SECONDS)
    name = name.removeprefix("./")  # shell completion adds it, and `compare` would take it for another agent
    return ExternalAgent(External(program=name, digest=_digest(source)), program=program)


def _models(settings: Settings, given: Json, request: NewEvaluation) -> ExternalAgent:
    name = request.agent if isinstance(request.agent, str) else given.get("model")
    known = models.with_endpoint(settings, given, name, request.agents).models
    used = {each: known[each] for each in request.agents if each in known}
    choices = [*sorted(policies_of(request)), *known]
    if unknown := [each for each in request.agents if each not in choices]:
        raise InvalidInput.unknown("agent", unknown[0], choices)
    names = {each: endpoint.model for each, endpoint in used.items()}
    fields = {each: endpoint.model_dump(include=_MODEL_SETUP) for each, endpoint in used.items()}
    return ExternalAgent(External(digest=_digest(fields), models=names), models=used)


def _model_name(began: External) -> str:
    """The agent's own name if that has the model's behind a provider's prefix, or else the model's."""
    agent, model = next(iter(began.models.items()))
    return agent if agent.endswith(f"/{model}") else model


def _refuse_program_flags(flags: ProgramFlags) -> None:
    if flags.concurrency or flags.trial_timeout:
        detail = "--concurrency and --trial-timeout are for a program. A model has --max-concurrency."
        raise InvalidInput("invalid_flags", detail)
