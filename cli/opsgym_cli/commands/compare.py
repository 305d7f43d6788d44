"""`opsgym compare`"""

from typing import Annotated, Literal

import typer

from opsgym.errors import OpsgymError
from opsgym_cli.options import AsJson, ServerUrl

EvaluationOrAgent = Annotated[str, typer.Argument(help="An evaluation's id, or an agent for its newest evaluation.")]

_EXIT_STATUS = {"passed": 0, "failed": 1, "cannot_tell": 3}


def compare(
    a: EvaluationOrAgent,
    b: EvaluationOrAgent,
    fail_if_worse: Annotated[
        float | None,
        typer.Option(
            metavar="[MARGIN]",
            help="Exit with 1 if B's mean score is clearly more than MARGIN (0 if omitted) below A's, "
            "and with 3 if that cannot be told.",
        ),
    ] = None,
    format: Annotated[Literal["table", "markdown"], typer.Option(help="markdown suits a pull request.")] = "table",
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """Say whether B is better than A, on the scenarios that both have played."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import comparisons, markdown, terminal

    if as_json and format == "markdown":
        raise typer.BadParameter("choose one of --json and --format markdown")
    if fail_if_worse is not None and not 0 <= fail_if_worse < 1:
        raise typer.BadParameter("the margin is a score, at least 0 and under 1", param_hint="--fail-if-worse")
    try:
        with connect(server) as client:
            result = client.compare(a, b, margin=fail_if_worse)
    except OpsgymError as error:
        if format == "markdown":  # a job would otherwise post an empty comment
            print(f"### The evaluations could not be compared\n\n{markdown.code(str(error), 1000)}")
        if fail_if_worse is None:
            raise
        terminal.print_error(str(error))
        raise typer.Exit(_EXIT_STATUS["cannot_tell"]) from None
    if format == "markdown":
        print(markdown.comparison(result))
    else:
        terminal.show_or_dump(result, comparisons.show_comparison, as_json)
    if result.gate:
        raise typer.Exit(_EXIT_STATUS[result.gate.outcome])
