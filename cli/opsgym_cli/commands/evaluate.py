"""`opsgym eval`"""

import time
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from opsgym.errors import InvalidInput, OpsgymError
from opsgym.validation import parse
from opsgym_cli.options import AsJson, ConfigFile, EnvName, SplitName, Url

if TYPE_CHECKING:
    from opsgym.client import Client
    from opsgym.wire.evaluations import Evaluation


def _model_option(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="A model, in local mode")


def evaluate(
    env: EnvName,
    task: Annotated[list[str] | None, typer.Option(help="Repeat it for several. Every task if omitted.")] = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            help="reference, baseline (the default), random, noop or a configured model. Or ROLE=AGENT, for each role."
        ),
    ] = None,
    role: Annotated[str | None, typer.Option(help="Only this role, where the environment has several.")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="Scenarios for each task.")] = 20,
    trials: Annotated[int, typer.Option(min=1, help="Repeats of each scenario.")] = 1,
    split: SplitName = "test",
    seed: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    config: ConfigFile = None,
    model: Annotated[str | None, _model_option("The model's name at its endpoint.")] = None,
    base_url: Annotated[
        str | None, _model_option("An OpenAI-compatible URL, such as http://localhost:8080/v1.")
    ] = None,
    api_key_env: Annotated[str | None, _model_option("The variable that holds the key.")] = None,
    actions: Annotated[Literal["tools", "json"] | None, _model_option("Tool calls (the default) or JSON.")] = None,
    temperature: Annotated[float | None, _model_option("Sent only if given.")] = None,
    max_tokens: Annotated[int | None, _model_option("For each turn. Sent only if given.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Evaluate an agent and print its scores."""
    from opsgym.wire.evaluations import NewEvaluation
    from opsgym_cli import display, files, models
    from opsgym_cli.connect import connect

    endpoint = {
        "model": model,
        "base_url": base_url,
        "api_key_env": api_key_env,
        "actions": actions,
        "temperature": temperature,
        "max_tokens": max_tokens,
    }
    players = _players(agent) if agent else model or "baseline"
    if model and isinstance(players, dict) and model not in players.values():
        raise InvalidInput("unused_model", f"No role is given to the model. Name it, as in --agent ROLE={model}.")
    name = players if isinstance(players, str) else model or ""
    size = {"tasks": task or [], "episodes": episodes, "trials": trials, "split": split, "seed": seed}
    rules = {"config": files.read_config(config, env), "options": {"role": role} if role else {}}
    request = parse(NewEvaluation, {"env": env, "agent": players, **rules, **size}, "request")
    given = {flag: value for flag, value in endpoint.items() if value is not None}
    with connect(url, models.settings_with(name, given, url) if given else None, evaluates=True) as client:
        result = _watch(client, client.evaluate(**dict(request)))
        failures = client.episodes(evaluation=result.id, success=False) if result.counts.errored else None
    if as_json:
        print(result.model_dump_json())
    else:
        display.evaluation(result)
    if result.status != "completed":
        raise OpsgymError("evaluation_stopped", f"The evaluation is {result.status}. {result.error or ''}")
    if failures:
        cause = next((each.error for each in failures.items if each.ending == "errored"), "")
        raise OpsgymError("trials_errored", f"{result.counts.errored} trials errored and have no score. {cause}")


def _players(flags: list[str]) -> str | dict[str, str]:
    if len(flags) == 1 and "=" not in flags[0]:
        return flags[0]
    by_role = {role: name for role, _, name in (flag.partition("=") for flag in flags) if role and name}
    if len(by_role) < len(flags):
        raise InvalidInput("invalid_agents", "Give one --agent NAME, or --agent ROLE=NAME once for each role.")
    return by_role


def _watch(client: "Client", evaluation: "Evaluation") -> "Evaluation":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from opsgym.wire.evaluations import ACTIVE

    console = Console(stderr=True)
    console.print(f"Evaluation {evaluation.id}: {evaluation.counts.total:,} to play", highlight=False)
    started = time.monotonic()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Playing", total=evaluation.counts.total)
        while evaluation.status in ACTIVE:
            time.sleep(min(2, 0.1 + (time.monotonic() - started) / 50))  # a summary costs more as it grows
            evaluation = client.evaluation(evaluation.id)
            progress.update(bar, completed=evaluation.counts.completed + evaluation.counts.errored)
    return evaluation
