"""Holds a container's command and variables against the real CLI and settings."""

import os
from unittest import mock

import typer

from opsgym.settings import Settings
from opsgym_cli.app import app
from opsgym_cli.commands.servers import NEEDS
from opsgym_services.app import SERVICES


def understood(arguments, variables):
    """The command's parameters, as the CLI parses them. It raises on any mistake in them or in the variables."""
    role, *rest = arguments
    with mock.patch.dict(os.environ, variables, clear=True):
        parameters = typer.main.get_command(app).commands[role].make_context(role, rest).params
        settings = Settings.load()
    ours = {name.removeprefix("OPSGYM_").lower() for name in variables if name.startswith("OPSGYM_")}
    assert ours <= Settings.model_fields.keys()
    urls = [f"{name}_url" for name in SERVICES]
    for name in [*NEEDS.get(role, ["database_url"]), *(["service_token", *urls] if role == "gateway" else [])]:
        settings.require(name)
    assert role != "service" or parameters["name"] in SERVICES
    assert role == "migrate" or parameters["host"] == "0.0.0.0"
    return parameters, settings
