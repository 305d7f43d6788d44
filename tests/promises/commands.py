"""The facts of the command line: its commands, arguments and flags, and the settings."""

import typer

from opsgym.settings import Settings
from opsgym_cli.app import app
from opsgym_cli.evaluation import env_defaults
from tests.promises import schemas
from tests.promises.facts import shown


def facts():
    for subject, found in of("command opsgym", typer.main.get_command(app)):
        is_tuning = subject.startswith("command opsgym train ")  # the best model and rates will change
        yield subject, [each for each in found if not (is_tuning and each.startswith("default "))]
    schema = Settings.model_json_schema()
    variables = {name: (Settings.model_config["env_prefix"] + name).upper() for name in schema["properties"]}
    yield "settings", [f"needs {variables[name]}" for name in schema.get("required", ())]
    yield "variables of eval", [name for each in env_defaults._FAMILIES for name in each[:3] if name]
    for name, variable in variables.items():
        yield from schemas.taken(f"setting {variable}", schema["properties"][name], schema, defaults=False)


def of(subject, command):
    yield subject, []
    for name, each in getattr(command, "commands", {}).items():
        if not each.hidden:
            yield from of(f"{subject} {name}", each)
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        names = [f"ARGUMENT {arguments.index(each) + 1}"] if each in arguments else each.opts + each.secondary_opts
        if each.required:
            yield subject, [f"needs {names[0]}"]
        if not each.hidden:
            yield from ((f"{subject} {name}", list(_parameter(each))) for name in names)


def _parameter(parameter):
    if getattr(parameter, "is_flag", False):
        yield "a switch"
    elif choices := parameter.type_descriptor.choices:
        yield from (f"takes {shown(each)}" for each in choices)
    else:
        yield {int: "takes integer", float: "takes number"}.get(parameter.type_descriptor.annotation, "takes anything")
    if parameter.multiple or parameter.nargs == -1:
        yield "repeats"
    variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or ()
    yield from (f"reads {each}" for each in variables)
    if parameter.default is not None:
        yield f"default {shown(parameter.default)}"
    for keyword, bound in (("minimum", parameter.min), ("maximum", parameter.max)):
        if bound is not None:
            yield f"limit {keyword} {bound}"
