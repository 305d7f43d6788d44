"""`opsgym evaluations`"""

from typing import Annotated

import typer

from opsgym.choices import Status
from opsgym_cli import options
from opsgym_cli.options import AsJson, Cursor, OutputFlags, PageSize, ServerUrl, with_flag_groups

app = typer.Typer(help="List, show, watch, cancel and resume evaluations.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="The evaluation's id.")]


@app.command("list")
def list_evaluations(
    agent: Annotated[str | None, typer.Option(help="Only this agent.")] = None,
    status: Annotated[Status | None, typer.Option(help="Only this status.")] = None,
    limit: PageSize = 20,
    cursor: Cursor = None,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """List evaluations, newest first."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import evaluations, terminal

    with connect(server) as client:
        page = client.evaluations(agent=agent, status=status, limit=limit, cursor=cursor)
    terminal.show_or_dump(page, evaluations.show_evaluations, as_json)


@app.command()
def show(evaluation_id: Id, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Print an evaluation's scores so far."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import evaluations, terminal

    with connect(server) as client:
        result = client.evaluation(evaluation_id)
    terminal.show_or_dump(result, lambda each: evaluations.show_evaluation(each, server), as_json)
    if result.error and not as_json:
        terminal.say(result.error, "red")


@app.command()
@with_flag_groups
def watch(evaluation_id: Id, output_flags: OutputFlags, server: ServerUrl = None) -> None:
    """Follow an evaluation to its end, and report it as `opsgym eval` does."""
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation.progress import await_evaluation

    with connect(server) as client:
        await_evaluation(client, client.evaluation(evaluation_id), output_flags, server, only_watching=True)


@app.command()
def cancel(evaluation_id: Id, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Stop an evaluation. Its results so far stay, and it can be resumed."""
    from opsgym_cli.connect import connect

    with connect(server) as client:
        result = client.cancel(evaluation_id)
    graded = f"{result.counts.completed:,} of {result.counts.total:,} trials graded"
    print(result.model_dump_json() if as_json else f"Evaluation {result.id} is {result.status}, with {graded}.")


@app.command()
@with_flag_groups
def resume(
    evaluation_id: Id,
    output_flags: OutputFlags,
    caps: options.ResumeCapFlags,
    endpoint: options.EndpointFlags,
    program: options.ProgramFlags,
    agent: Annotated[str | None, typer.Option(help="The program that it began with, as FILE.py:FUNCTION.")] = None,
    model: options.Model = None,
    actions: options.Actions = None,
    server: ServerUrl = None,
) -> None:
    """Run an evaluation's missing and errored trials, each from its last step.

    A program, or a model that ran beside --url, needs its flags again.
    """
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation import external, models
    from opsgym_cli.evaluation.progress import await_evaluation

    given = options.given(**vars(endpoint), model=model, actions=actions)
    with (
        models.settings_to_resume(evaluation_id, given, server) as settings,
        connect(server, settings, evaluates=not agent) as client,
    ):
        evaluation = client.evaluation(evaluation_id)
        own = external.agent_to_resume(evaluation, agent, given, program, server)
        await_evaluation(client, external.resume(client, evaluation, **caps.changes()), output_flags, server, own=own)
