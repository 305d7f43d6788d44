"""The options that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer


class OpenEnvUrl(str):
    """A server that one of OpenEnv's variables names. That may have been set for another program, so it gets no key."""

    __slots__ = ()


def _withhold_key(context: typer.Context, url: str | None) -> str | None:
    source = context.get_parameter_source("url")
    if not (url and source and source.name == "ENVIRONMENT") or os.environ.get("OPSGYM_URL"):
        return url
    if os.environ.pop("OPSGYM_API_KEY", None):
        name = "ENV_BASE_URL" if os.environ.get("ENV_BASE_URL") else "OPENENV_BASE_URL"
        note = f"Note: Using the server in {name}, without OPSGYM_API_KEY. That goes only to --url or OPSGYM_URL."
        print(note, file=sys.stderr)
    return OpenEnvUrl(url)


EnvName = Annotated[str, typer.Argument(metavar="ENV", help="The environment, such as logistics.")]
Task = Annotated[str | None, typer.Option(help="The environment's first task if omitted.")]
Tasks = Annotated[list[str] | None, typer.Option(help="Repeat it for several. Every task if omitted.")]
Role = Annotated[str | None, typer.Option(help="Only this role, where the environment has several.")]
PageSize = Annotated[int, typer.Option(min=1, help="How many on a page.")]
Cursor = Annotated[str | None, typer.Option(help="Go on from an earlier page.")]
Url = Annotated[
    str | None,
    typer.Option(
        envvar=["OPSGYM_URL", "ENV_BASE_URL", "OPENENV_BASE_URL"],
        show_envvar=False,
        callback=_withhold_key,
        help="Use this server, not local mode. Or set OPSGYM_URL.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON for programs.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML file that overrides rewards and budgets.")
]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(envvar="PORT", min=0, max=65535, help="The port to listen on; 0 takes any.")]
TokenCap = Annotated[int | None, typer.Option(min=1, help="Stop once the models have used this many tokens.")]
CostCap = Annotated[float | None, typer.Option(help="Stop once they have cost this much.")]


def endpoint(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="A model, in local mode")


ApiKeyEnv = Annotated[str | None, endpoint("The variable that holds the key.")]
InputPrice = Annotated[float | None, endpoint("For a million tokens in.")]
OutputPrice = Annotated[float | None, endpoint("For a million tokens out.")]
NoCaps = Annotated[bool, typer.Option("--no-caps", help="Lift the caps that it had.")]


def given(**flags: Any) -> dict[str, Any]:
    """The flags that have a value."""
    return {name: value for name, value in flags.items() if value is not None}


def new_caps(token_cap: int | None, cost_cap: float | None, no_caps: bool) -> dict[str, Any]:
    """The caps that a resume changes. None lifts a cap, and one that is left out stays as it was."""
    caps = {"token_cap": token_cap, "cost_cap": cost_cap}
    return caps if no_caps else given(**caps)
