"""`opsgym evaluations` and `opsgym compare`"""

from contextlib import nullcontext
from typing import Annotated

import typer

from opsgym.errors import InvalidInput
from opsgym_cli import options
from opsgym_cli.options import AsJson, CostCap, TokenCap, Url

app = typer.Typer(help="List, show, watch, cancel and resume evaluations.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="The evaluation's id.")]
Side = Annotated[str, typer.Argument(help="An evaluation's id, or an agent for its newest evaluation.")]


@app.command("list")
def list_evaluations(
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    status: Annotated[str | None, typer.Option(help="queued, running, completed, failed or cancelled.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="Evaluations on a page.")] = 20,
    cursor: Annotated[str | None, typer.Option(help="Go on from an earlier page.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List evaluations, newest first."""
    from opsgym_cli import scores, terminal
    from opsgym_cli.connect import connect

    with connect(url) as client:
        page = client.evaluations(agent=agent, status=status, limit=limit, cursor=cursor)
    if as_json:
        print(page.model_dump_json())
    elif not page.items:
        terminal.say("No evaluation matches. `opsgym eval` runs one.")
    else:
        scores.evaluations(page.items)
        if page.next_cursor:
            terminal.say(f"For more, add --cursor {page.next_cursor}")


@app.command()
def show(evaluation_id: Id, as_json: AsJson = False, url: Url = None) -> None:
    """Print an evaluation's scores so far."""
    from opsgym_cli import scores, terminal
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.evaluation(evaluation_id)
    if as_json:
        print(result.model_dump_json())
    else:
        scores.evaluation(result)
        if result.error:
            terminal.say(result.error, "red")


@app.command()
def watch(
    evaluation_id: Id,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
    log_format: options.LogFormat = "table",
    output: options.Output = None,
    fail_under: options.FailUnder = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Follow an evaluation to its end, and report it as `opsgym eval` does."""
    from opsgym_cli.connect import connect
    from opsgym_cli.outcome import Reporting

    reporting = Reporting(verbose, quiet, log_format, as_json, output, fail_under)
    with connect(url) as client:
        reporting.run(client, client.evaluation(evaluation_id), runs_here=False)


@app.command()
def cancel(evaluation_id: Id, as_json: AsJson = False, url: Url = None) -> None:
    """Stop an evaluation. Its results so far stay, and it can be resumed."""
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.cancel(evaluation_id)
    graded = f"{result.counts.completed:,} of {result.counts.total:,} trials graded"
    print(result.model_dump_json() if as_json else f"Evaluation {result.id} is {result.status}, with {graded}.")


@app.command()
def resume(
    evaluation_id: Id,
    token_cap: TokenCap = None,
    cost_cap: CostCap = None,
    no_caps: Annotated[bool, typer.Option("--no-caps", help="Lift the caps that it had.")] = False,
    api_key_env: options.ApiKeyEnv = None,
    input_price: options.InputPrice = None,
    output_price: options.OutputPrice = None,
    verbose: options.Verbose = False,
    quiet: options.Quiet = False,
    log_format: options.LogFormat = "table",
    output: options.Output = None,
    fail_under: options.FailUnder = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Run an evaluation's missing and errored trials, each from its last step."""
    from opsgym.validation import storable
    from opsgym_cli import models
    from opsgym_cli.connect import connect
    from opsgym_cli.outcome import Reporting

    reporting = Reporting(verbose, quiet, log_format, as_json, output, fail_under)
    caps = {name: cap for name, cap in (("token_cap", token_cap), ("cost_cap", cost_cap)) if no_caps or cap is not None}
    flags = {"api_key_env": api_key_env, "input_price": input_price, "output_price": output_price}
    if (changes := {name: value for name, value in flags.items() if value is not None}) and url:
        raise InvalidInput(
            "local_only", "The model flags work only in local mode. A server's are in its OPSGYM_MODELS."
        )
    with (
        nullcontext() if url else models.settings_to_resume(storable(evaluation_id), changes) as settings,
        connect(url, settings, evaluates=True) as client,
    ):
        reporting.run(client, client.resume(evaluation_id, **caps), runs_here=not url)


def compare(a: Side, b: Side, as_json: AsJson = False, url: Url = None) -> None:
    """Say whether B is better than A, on the scenarios that both have played."""
    from opsgym_cli import scores
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.compare(a, b)
    if as_json:
        print(result.model_dump_json())
    else:
        scores.comparison(result)
