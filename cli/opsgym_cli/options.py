"""The flags that several commands share."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from opsgym.choices import Criterion, Ending, Sort, Split
from opsgym.errors import InvalidInput
from opsgym.paths import expanded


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


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each parameter that is a dataclass, and gives the command an instance of it."""
    own = signature(command).parameters
    groups: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    fields = {name: signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**flags: Any) -> None:
        made = {name: groups[name](**{field: flags.pop(field) for field in fields[name]}) for name in groups}
        command(**flags, **made)

    flat = [
        each.replace(kind=Parameter.KEYWORD_ONLY)
        for name, parameter in own.items()
        for each in fields.get(name, {name: parameter}).values()
    ]
    run.__signature__ = Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run


Order = Annotated[Sort, typer.Option(help="best and worst go by score, longest and shortest by steps.")]

NO_MATCH = "No stored episode matches. `opsgym eval` and `opsgym play` make some."


def _filter(help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Filters", **settings)


@dataclass
class RunFilters:
    """On what was played, by whom and when."""

    env: Annotated[str | None, _filter("Only this environment.")] = None
    task: Annotated[str | None, _filter("Only this task.")] = None
    split: Annotated[Split | None, _filter("Only this pool of scenarios.")] = None
    seed: Annotated[int | None, _filter("Only this seed.")] = None
    rules: Annotated[str | None, _filter("Only this version, config and options, by their digest.")] = None
    agent: Annotated[str | None, _filter("Only this agent.")] = None
    setup: Annotated[str | None, _filter("Only this model, system prompt and sampling, by their digest.")] = None
    evaluation: Annotated[str | None, _filter("Only this evaluation, by its id.")] = None
    tag: Annotated[list[str] | None, _filter("With this tag. Can be repeated.")] = None
    after: Annotated[
        str | None, _filter("Ended since then: 2026-03-01, 2026-03-01T09:30 (UTC), or an age: 12h.", metavar="TIME")
    ] = None
    before: Annotated[str | None, _filter("Ended before then: 30d is over 30 days ago.", metavar="TIME")] = None

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value not in (None, [])}


@dataclass
class EpisodeFilters(RunFilters):
    """Adds those on how it went."""

    parent: Annotated[str | None, _filter("Only the forks of this episode, by its id.")] = None
    min_score: Annotated[float | None, _filter("With at least this score.")] = None
    max_score: Annotated[float | None, _filter("With at most this score.")] = None
    success: Annotated[bool | None, _filter("Only successes, or only graded failures.", "--success/--failure")] = None
    ending: Annotated[Ending | None, _filter("Only this ending.")] = None
    tool: Annotated[list[str] | None, _filter("That used this tool. Can be repeated.")] = None
    error: Annotated[
        list[str] | None, _filter("That met this error, as `opsgym episodes failures` names it. Can be repeated.")
    ] = None
    cause: Annotated[
        list[str] | None, _filter("That lost score to this cause, as `opsgym episodes failures` names it.")
    ] = None
    judge: Annotated[str | None, _filter("With a verdict of this judge, by its name or its setup's digest.")] = None
    rubric: Annotated[str | None, _filter("With a verdict under this rubric, by its digest.")] = None
    min_rating: Annotated[float | None, _filter("Whose verdict's lowest rating is at least this.")] = None
    max_rating: Annotated[float | None, _filter("Whose verdict's lowest rating is at most this.")] = None
    criterion: Annotated[Criterion | None, _filter("Apply those two to this rating, and not to the lowest.")] = None


def _output(help: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, help=help, rich_help_panel="Output", **settings)


@dataclass
class OutputFlags:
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
