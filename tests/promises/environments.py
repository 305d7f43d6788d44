"""The facts of the built-in environments. Their config's defaults are rules, which a new `version` may change."""

from opsgym import registry
from tests.promises import schemas


def facts():
    yield "entry points", {each.group for each in registry._entry_points().values()}
    for name in registry.names():
        environment, subject = registry.find(name), f"environment {name}"
        yield subject, [f"first task {next(iter(environment.tasks))}"]
        yield f"{subject} policies", environment.policies
        yield f"{subject} presets", environment.presets
        for task in environment.tasks:
            yield f"{subject} task {task}", [f"tool {each['name']}" for each in environment(task).tools()]
        yield from schemas.taken(f"{subject} config", environment.config_type.model_json_schema(), defaults=False)
        yield from schemas.taken(f"{subject} options", environment.options_type.model_json_schema())
        for options in ({}, *filter(None, environment.presets.values())):
            rules, way = environment(options=options), "".join(f" with {key}={each}" for key, each in options.items())
            yield from schemas.taken(f"{subject}{way} action", rules.action_type.model_json_schema())
            observation = rules.observation_type.model_json_schema(mode="serialization")
            yield from schemas.given(f"{subject}{way} observation", observation)
