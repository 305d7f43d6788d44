"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from opsgym.types import Split

EnvName = Annotated[str, typer.Argument(metavar="ENV", help="The environment, such as logistics.")]
Url = Annotated[str | None, typer.Option(envvar="OPSGYM_URL", help="Use this server instead of local mode.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON for programs.")]
SplitName = Annotated[Split, typer.Option(help="Which pool of scenarios.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML file that overrides rewards and budgets.")
]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(envvar="PORT", min=0, max=65535, help="The port to listen on; 0 takes any.")]
