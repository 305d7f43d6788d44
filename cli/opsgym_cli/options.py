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

from opsgym.choices import Api, Criterion, Ending, Sort, Split
from opsgym.errors import InvalidInput
from opsgym.paths import expanded


@dataclass(frozen=True)
class Server:
    """The server that a command talks to. In local mode there is none."""

    url: str
    from_openenv_variable: bool


def _server(context: typer.Context, url: str | None) -> Server | None:
    """OpenEnv's variables may have been set for another program, so a server that they name gets no API key."""
    if not url:
        return None
    source = context.get_parameter_source("server")
    from_openenv = bool(source and source.name == "ENVIRONMENT" and not os.environ.get("OPSGYM_URL"))
    if from_openenv and os.environ.pop("OPSGYM_API_KEY", ""):
        name = "ENV_BASE_URL" if os.environ.get("ENV_BASE_URL") else "OPENENV_BASE_URL"
        note = f"Note: Using the server in {name}, without OPSGYM_API_KEY. That key goes only to --url or OPSGYM_URL."
        print(note, file=sys.stderr)
    return Server(url, from_openenv)


EnvName = Annotated[str, typer.Argument(metavar="ENV", help="The environment, such as logistics.")]
Task = Annotated[str | None, typer.Option(help="The task. The environment's first if omitted.")]
Tasks = Annotated[list[str] | None, typer.Option(help="A task. Can be repeated. Every task if omitted.")]
Role = Annotated[str | None, typer.Option(help="The role to play, if the environment has several.")]
PageSize = Annotated[int, typer.Option(min=1, help="The number of rows on a page.")]
Cursor = Annotated[str | None, typer.Option(help="Continue from an earlier page.")]
ServerUrl = Annotated[
    Server | None,
    typer.Option(
        "--url",
        metavar="URL",
        parser=str,
        envvar=["OPSGYM_URL", "ENV_BASE_URL", "OPENENV_BASE_URL"],
        show_envvar=False,
        callback=_server,
        help="Use this server, not local mode. Or set OPSGYM_URL.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON for programs.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A YAML file that overrides rewards and budgets.")
]
Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(envvar="PORT", min=0, max=65535, help="The port to listen on; 0 picks a free one.")]
TokenCap = Annotated[int | None, typer.Option(min=1, help="Stop once the models have used this many tokens.")]
CostCap = Annotated[float | None, typer.Option(help="Stop once the models have cost this much.")]


def flags_in(panel: str) -> Callable[..., Any]:
    """Returns a function that declares a flag, given its help, for this panel of `--help`."""
    return lambda help, *names, **settings: typer.Option(*names, help=help, rich_help_panel=panel, **settings)


_filter, _output, model_flag = flags_in("Filters"), flags_in("Output"), flags_in("A model")
_program = flags_in("A program")


def given(**flags: Any) -> dict[str, Any]:
    """Keeps the flags that have a value."""
    return {name: value for name, value in flags.items() if value not in (None, [])}


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turns each field of a dataclass parameter into a flag, so that commands can share groups of flags."""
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


Order = Annotated[Sort, typer.Option(help="best and worst sort by score, longest and shortest by steps.")]

NO_MATCH = "No stored episode matches. `opsgym eval` and `opsgym play` make some."


@dataclass
class RunFilters:
    """Filters on what was played, by which agent and when."""

    env: Annotated[str | None, _filter("Only this environment.")] = None
    task: Annotated[str | None, _filter("Only this task.")] = None
    split: Annotated[Split | None, _filter("Only this split.")] = None
    seed: Annotated[int | None, _filter("Only this seed.")] = None
    rules: Annotated[str | None, _filter("Only this rules digest: a version, config and options.")] = None
    agent: Annotated[str | None, _filter("Only this agent.")] = None
    setup: Annotated[str | None, _filter("Only this setup digest: a model, system prompt and sampling.")] = None
    evaluation: Annotated[str | None, _filter("Only this evaluation, by its id.")] = None
    tag: Annotated[list[str] | None, _filter("With this tag. Can be repeated.")] = None
    after: Annotated[
        str | None,
        _filter("Ended since this time: 2026-03-01, 2026-03-01T09:30 (UTC), or an age: 12h.", metavar="TIME"),
    ] = None
    before: Annotated[str | None, _filter("Ended before this time. 30d means over 30 days ago.", metavar="TIME")] = None

    def given(self) -> dict[str, Any]:
        return given(**vars(self))


@dataclass
class EpisodeFilters(RunFilters):
    """Adds filters on an episode's outcome."""

    parent: Annotated[str | None, _filter("Only the forks of this episode, by its id.")] = None
    min_score: Annotated[float | None, _filter("With at least this score.")] = None
    max_score: Annotated[float | None, _filter("With at most this score.")] = None
    success: Annotated[bool | None, _filter("Only successes, or only graded failures.", "--success/--failure")] = None
    ending: Annotated[Ending | None, _filter("Only this ending.")] = None
    tool: Annotated[list[str] | None, _filter("That used this tool. Can be repeated.")] = None
    error: Annotated[
        list[str] | None, _filter("That had this error, as `opsgym episodes failures` names it. Can be repeated.")
    ] = None
    cause: Annotated[
        list[str] | None, _filter("That lost score to this cause, as `opsgym episodes failures` names it.")
    ] = None
    judge: Annotated[str | None, _filter("With a verdict of this judge, by its name or its setup's digest.")] = None
    rubric: Annotated[str | None, _filter("With a verdict under this rubric, by its digest.")] = None
    min_rating: Annotated[float | None, _filter("Whose verdict's lowest rating is at least this.")] = None
    max_rating: Annotated[float | None, _filter("Whose verdict's lowest rating is at most this.")] = None
    criterion: Annotated[Criterion | None, _filter("Filter on this rating instead of the lowest.")] = None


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
        """Refuses a mistake now, rather than after a long run."""
        if self.verbose + (self.log_format == "openenv") + self.as_json > 1 or (self.verbose and self.quiet):
            raise InvalidInput("invalid_flags", "Choose one of --verbose, --quiet, --json and --log-format openenv.")
        self.output = path = self.output and expanded(self.output)
        if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
            raise InvalidInput("unwritable_file", f"--output: {path} cannot be written. Does its folder exist?")


@dataclass
class KeyAndPriceFlags:
    """The parts of a model's endpoint that a resume may change."""

    api_key_env: Annotated[str | None, model_flag("The name of the variable that holds the API key.")] = None
    extra_headers: Annotated[
        list[str] | None,
        model_flag("A header to send. Its value is never stored.", "--header", metavar="'NAME: VALUE'"),
    ] = None
    input_price: Annotated[float | None, model_flag("The price of a million input tokens.")] = None
    output_price: Annotated[float | None, model_flag("The price of a million output tokens.")] = None


Model = Annotated[str | None, model_flag("anthropic/NAME, openai/NAME, azure/NAME, or a name at --base-url.")]
Actions = Annotated[Literal["tools", "json"] | None, model_flag("Ask for tool calls (the default) or JSON.")]


@dataclass
class EndpointFlags(KeyAndPriceFlags):
    base_url: Annotated[str | None, model_flag("The model's endpoint, such as http://localhost:8080/v1.")] = None
    api: Annotated[Api | None, model_flag("The API that the endpoint offers. chat if omitted.")] = None
    stream: Annotated[bool | None, model_flag("Stream replies, so that the timeout bounds only silence.")] = None
    extra_body: Annotated[str | None, model_flag("A JSON object to merge into each request.", metavar="JSON")] = None
    max_concurrency: Annotated[int | None, model_flag("The most requests at once. It adapts if omitted.")] = None
    requests_per_minute: Annotated[float | None, model_flag("The most requests in a minute.")] = None


@dataclass
class ProgramFlags:
    concurrency: Annotated[int | None, _program("How many trials it plays at once. 8 if omitted.", min=1, max=1000)] = (
        None
    )
    trial_timeout: Annotated[
        float | None, _program("The time for one trial. 600 if omitted.", min=0.001, metavar="SECONDS")
    ] = None


@dataclass
class ResumeCapFlags:
    token_cap: TokenCap = None
    cost_cap: CostCap = None
    no_caps: Annotated[bool, typer.Option("--no-caps", help="Remove the caps that were set before.")] = False

    def changes(self) -> dict[str, Any]:
        """None removes a cap. A cap that is left out keeps its value."""
        caps = {"token_cap": self.token_cap, "cost_cap": self.cost_cap}
        return caps if self.no_caps else given(**caps)
