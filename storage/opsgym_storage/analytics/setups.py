"""Lists the settings in which two evaluations differ."""

from collections.abc import Iterator, Mapping
from typing import Any

from opsgym.api.evaluations import Caps, EvaluationBrief, EvaluationTask, NewEvaluation
from opsgym.api.scores import SetupChange
from opsgym.settings import ModelEndpoint
from opsgym.types import Json

# The plan has the tasks, and a comparison is refused if their config or options differ.
_REQUEST = NewEvaluation.model_fields.keys() - {"env", "tasks", "config", "options", *Caps.model_fields}
_SHOWN = ("api", "actions", "response_format", "temperature", "max_tokens")
_WITHHELD = ("base_url", "extra_body")  # the operator's, which callers of the API never see


def setup_of(evaluation: EvaluationBrief, plan: list[EvaluationTask], models: Mapping[str, ModelEndpoint]) -> Json:
    """The settings by dotted name. A model's are named for its role, so that two agents' models line up."""
    request = evaluation.model_dump(mode="json", include=_REQUEST, exclude={"external": {"models", "visitor"}})
    settings = dict(_flattened(request))
    settings["tasks"] = sorted(f"{part.env}/{part.task}" for part in plan)
    roles = evaluation.agent if isinstance(evaluation.agent, dict) else {"": evaluation.agent}
    for role, agent in roles.items():
        settings[name := f"{role}.model".lstrip(".")] = evaluation.models.get(agent)
        if endpoint := models.get(agent):
            settings |= {f"{name}.{field}": getattr(endpoint, field) for field in (*_SHOWN, *_WITHHELD)}
    return settings


def changes(a: Json, b: Json) -> list[SetupChange]:
    found = []
    for name in a | b:
        owner, _, field = name.rpartition(".")
        # Only a worker's models have known settings. Beside any other agent, they would all be listed.
        if a.get(name) == b.get(name) or (owner.endswith("model") and not (name in a and name in b)):
            continue
        withheld = field in _WITHHELD
        values = {} if withheld else {"a": a.get(name), "b": b.get(name)}
        found.append(SetupChange(name=name, **values, withheld=withheld))
    return found


def _flattened(document: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, dict) and name != "agent":
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value
