"""Checks a container's command and variables against the real CLI and settings."""

import os
from unittest import mock

import typer

from opsgym.settings import Settings
from opsgym_cli.app import app
from opsgym_cli.commands.servers import NEEDS


def understood(arguments, variables):
    """The command's parameters, as the CLI parses them. It raises on any mistake in them or in the variables."""
    role, *rest = arguments
    with mock.patch.dict(os.environ, variables, clear=True):
        parameters = typer.main.get_command(app).commands[role].make_context(role, rest).params
        settings, urls = Settings.load(), Settings.service_urls()
    ours = {name.removeprefix("OPSGYM_").lower() for name in variables if name.startswith("OPSGYM_")}
    services = Settings.service_variables().keys()
    assert ours <= {*Settings.model_fields, *(f"{name}_url" for name in services)}
    assert role != "gateway" or urls.keys() == services
    for name in [*NEEDS.get(role, ["database_url"]), *(["service_token"] if role == "gateway" else [])]:
        settings.require(name)
    assert role != "service" or parameters["name"] in services
    assert role == "migrate" or parameters["host"] == "0.0.0.0"
    return parameters, settings
