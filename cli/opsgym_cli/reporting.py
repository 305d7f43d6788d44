"""The flags that say how an evaluation is reported."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from opsgym.errors import InvalidInput
from opsgym.paths import expanded


def _output(help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Output", **settings)


@dataclass
class Reporting:
    verbose: Annotated[bool, _output("Print each step, reward and explanation.", "--verbose", "-v")] = False
    quiet: Annotated[bool, _output("Print no progress and no table.", "--quiet", "-q")] = False
    as_json: Annotated[bool, _output("Print JSON for programs.", "--json")] = False
    log_format: Annotated[Literal["table", "openenv"], _output("openenv prints START, STEP and END lines.")] = "table"
    output: Annotated[
        Path | None, _output("Also write the results and each episode's grade as JSON.", metavar="FILE")
    ] = None
    fail_under: Annotated[float | None, _output("Exit with 1 if the mean score is under this.", min=0, max=1)] = None

    def __post_init__(self) -> None:
        """A mistake is refused now, and not after a night's run."""
        if self.verbose + (self.log_format == "openenv") + self.as_json > 1 or (self.verbose and self.quiet):
            raise InvalidInput("invalid_flags", "Choose one of --verbose, --quiet, --json and --log-format openenv.")
        self.output = path = self.output and expanded(self.output)
        if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
            raise InvalidInput("unwritable_file", f"--output: {path} cannot be written. Does its folder exist?")
