"""Builds the request of `opsgym eval`. Flags override an evaluation file, which overrides environment variables."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opsgym import registry
from opsgym.api.evaluations import EVERY_ENV, NewEvaluation, Sampling
from opsgym.errors import InvalidInput
from opsgym.paths import expanded
from opsgym.settings import ModelEndpoint
from opsgym.types import Json
from opsgym.validation import clean, merged, parse
from opsgym_cli import config_files
from opsgym_cli.evaluation import env_defaults, prompts

_ENDPOINT_FIELDS = [name for name in ModelEndpoint.model_fields if name not in Sampling.model_fields]
_REQUEST_FIELDS = [name for name in NewEvaluation.model_fields if name != "external"]
_FILE_KEYS = [*_REQUEST_FIELDS, *Sampling.model_fields, *_ENDPOINT_FIELDS, "role"]
_SYNONYMS = {"task": "tasks", "tag": "tags", "envs": "env"}


@dataclass(frozen=True)
class EvalArguments:
    request: NewEvaluation
    endpoint: Json  # the endpoint fields that were given, which may be incomplete
    model_from_variable: bool


def read_arguments(target: str, flags: Json, config: Path | None, models: Collection[str] = ()) -> EvalArguments:
    """`target` names environments or a file. `flags` has the same keys as a file, with None for an omitted flag.

    `models` names the models that need no endpoint flags, since they are configured or served from local weights.
    """
    is_file = target not in registry.names() and ("." in target or "/" in target)
    given = _with_lists(_from_file(Path(target)), "env", "tasks", "tags") if is_file else {}
    flags = {_SYNONYMS.get(name, name): value for name, value in flags.items() if value not in (None, [], ())}
    if "system_prompt" in flags:
        flags["system_prompt"] = prompts.system_prompt(flags["system_prompt"], Path())
    elif isinstance(given.get("system_prompt"), str):
        given["system_prompt"] = prompts.system_prompt(given["system_prompt"], expanded(Path(target)).parent)
    if "model" in flags and isinstance(given.get("agent"), str):
        del given["agent"]  # --model replaces the file's agent
    given |= _with_lists(flags if is_file else {"env": target} | flags, "env", "tasks")
    given = env_defaults.seed() | clean(given)
    endpoint = {name: given.pop(name) for name in _ENDPOINT_FIELDS if name in given}
    sampling = {name: given.pop(name) for name in Sampling.model_fields if name in given}
    role = given.pop("role", None)

    variable = env_defaults.model_name(from_dotenv="base_url" in endpoint)
    if not (agent := _parse_agents(given.get("agent")) or endpoint.get("model") or variable):
        env_defaults.note_unused_model()
    request = parse(NewEvaluation, given | {"agent": agent or "baseline"}, "evaluation")
    # The name of a policy or a configured model selects it. Any other name is a label for the given model.
    is_known = bool(endpoint and given.get("agent")) and {*request.agents} <= {*models, *policies_of(request)}
    if is_known and "agent" in flags and "model" not in flags:
        endpoint = {name: value for name, value in endpoint.items() if name in flags}
    lacks_model = "model" not in endpoint and not is_known and (endpoint or not given.get("agent"))
    if by_variable := bool(lacks_model and variable):
        endpoint["model"] = variable
    sampling = (env_defaults.sampling() if endpoint else {}) | request.sampling.model_dump(exclude_none=True) | sampling
    request = request.replace(sampling=parse(Sampling, sampling, "evaluation"))
    return EvalArguments(_with_config_and_role(request, config, role), endpoint, by_variable)


def _from_file(path: Path) -> Json:
    given: Json = {}
    with config_files.errors_name_file(path):
        for key, value in config_files.read_mapping(path).items():
            name = key.strip().lower().replace("-", "_").replace(" ", "_")
            if (name := _SYNONYMS.get(name, name)) not in _FILE_KEYS:
                raise InvalidInput.unknown("key", key, _FILE_KEYS)
            if name in given:
                raise InvalidInput("invalid_evaluation", f"It sets {name} twice.")
            given[name] = value
    return {name: value for name, value in given.items() if value is not None}


def _with_lists(given: Json, *names: str) -> Json:
    """Accepts a single value, or values separated by commas, in place of each of these lists."""
    for name in given.keys() & names:
        values = list(given[name]) if isinstance(given[name], list | tuple) else [given[name]]
        if values and all(isinstance(each, str) for each in values):
            values = [word.strip() for each in values for word in each.split(",") if word.strip()]
            if not values and name == "tasks":  # an unset shell variable must not select every task
                raise InvalidInput("invalid_evaluation", "The task's name is empty. Leave it out to play every task.")
        given[name] = values[0] if name == "env" and len(values) == 1 and isinstance(given[name], str) else values
    return given


def role_and_name(flag: str) -> tuple[str, str]:
    """Splits `ROLE=NAME`. A name alone, even a folder such as `runs/lr=1e-4`, has an empty role."""
    role, mark, name = flag.partition("=")
    return (role, name) if mark and role.isidentifier() and not Path(flag).is_dir() else ("", flag)


def policies_of(request: NewEvaluation) -> set[str]:
    envs = [request.env] if isinstance(request.env, str) else request.env
    named = [env for env in registry.names() if env in envs or EVERY_ENV in envs]
    return {name for env in named for name in registry.find(env).policies}


def _parse_agents(given: Any) -> Any:
    flags = [given] if isinstance(given, str) else given
    if not isinstance(flags, list):
        return given
    parts = [role_and_name(str(flag)) for flag in flags]
    if len(flags) == 1 and not parts[0][0]:
        return flags[0]
    by_role = {role: name for role, name in parts if role and name}
    if len(by_role) < len(flags):
        raise InvalidInput("invalid_agents", "Give one --agent NAME, or --agent ROLE=NAME once for each role.")
    return by_role


def _with_config_and_role(request: NewEvaluation, path: Path | None, role: str | None) -> NewEvaluation:
    envs = [request.env] if isinstance(request.env, str) else request.env
    if isinstance(request.env, str) and request.env != EVERY_ENV:
        config = config_files.read_config(path, request.env) if path else {}
        options = {"role": role} if role else {}
    elif role:
        raise InvalidInput(
            "invalid_options", "A role belongs to one environment. Name only that, or use `options` in a file."
        )
    else:
        config = {
            env: each for env, each in config_files.read_configs(path).items() if env in envs or EVERY_ENV in envs
        }
        options = {}
    return request.replace(config=merged(request.config, config), options=request.options | options)
