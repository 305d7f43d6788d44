"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from opsgym.types import Split

EnvName = Annotated[str, typer.Argument(metavar="ENV", help="The environment, such as logistics.")]
Url = Annotated[
    str | None,
    typer.Option(
        envvar=["OPSGYM_URL", "ENV_BASE_URL", "OPENENV_BASE_URL"],
        show_envvar=False,
        help="Use this server, not local mode. Or set OPSGYM_URL.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON for programs.")]
SplitName = Annotated[Split, typer.Option(help="Which pool of scenarios.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML file that overrides rewards and budgets.")
]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(envvar="PORT", min=0, max=65535, help="The port to listen on; 0 takes any.")]


def _output(*names: str, help: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Output", **settings)


Verbose = Annotated[bool, _output("--verbose", "-v", help="Print each step, reward and explanation.")]
Quiet = Annotated[bool, _output("--quiet", "-q", help="Print no progress and no table.")]
LogFormat = Annotated[Literal["table", "openenv"], _output(help="openenv prints START, STEP and END lines.")]
Output = Annotated[
    Path | None, _output(metavar="FILE", help="Also write the results and each episode's grade as JSON.")
]
FailUnder = Annotated[float | None, _output(min=0, max=1, help="Exit with 1 if the mean score is under this.")]
TokenCap = Annotated[int | None, typer.Option(min=1, help="Stop once the models have used this many tokens.")]
CostCap = Annotated[float | None, typer.Option(help="Stop once they have cost this much.")]


def endpoint(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="A model, in local mode")


ApiKeyEnv = Annotated[str | None, endpoint("The variable that holds the key.")]
InputPrice = Annotated[float | None, endpoint("For a million tokens in.")]
OutputPrice = Annotated[float | None, endpoint("For a million tokens out.")]
