"""`opsgym judge` and `opsgym judgings`"""

from pathlib import Path
from typing import Annotated

import typer

from opsgym_cli import options
from opsgym_cli.options import AsJson, CostCap, ServerUrl, TokenCap, model_flag

app = typer.Typer(help="Show, cancel and resume the runs of `opsgym judge`.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="The judging's id.")]


@options.with_flag_groups
def judge(
    evaluation_id: Annotated[str, typer.Argument(metavar="EVALUATION", help="The id of an evaluation that has ended.")],
    model: Annotated[str, typer.Option(help="The judge: a configured model, or its name at --base-url.")],
    endpoint: options.EndpointFlags,
    rubric: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A text file that says how to rate. A default one if omitted.")
    ] = None,
    temperature: Annotated[float | None, typer.Option(help="The sampling temperature. Sent only if given.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="The most tokens in a verdict. Sent only if given.")] = None,
    token_cap: TokenCap = None,
    cost_cap: CostCap = None,
    response_format: Annotated[bool | None, model_flag("Send the verdict's JSON schema. On if omitted.")] = None,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """Have a model rate an evaluation's prose for tone, relevance and honesty. Grades are not changed."""
    from opsgym.settings import Settings
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation import models, progress, prompts

    text = prompts.read_prompt_file(rubric, "rubric") if rubric else None
    fields = options.given(model=model, response_format=response_format, **vars(endpoint))
    settings = models.settings_for_judge(Settings.load(), fields, server)
    sampling = options.given(temperature=temperature, max_tokens=max_tokens)
    caps = options.given(token_cap=token_cap, cost_cap=cost_cap)
    with connect(server, settings, evaluates=True) as client:
        judging = client.judge(evaluation_id, model, rubric=text, sampling=sampling, **caps)
        progress.await_judging(client, judging, as_json, server)


@app.command()
def show(judging_id: Id, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Print a judging's mean ratings so far."""
    from opsgym_cli.connect import connect
    from opsgym_cli.render import judgings, terminal

    with connect(server) as client:
        result = client.judging(judging_id)
    terminal.show_or_dump(result, lambda each: judgings.show_judging(each, server), as_json)
    if result.error and not as_json:
        terminal.say(result.error, "red")


@app.command()
def cancel(judging_id: Id, as_json: AsJson = False, server: ServerUrl = None) -> None:
    """Stop a judging. Its verdicts so far stay, and it can be resumed."""
    from opsgym_cli.connect import connect

    with connect(server) as client:
        result = client.cancel_judging(judging_id)
    rated = f"{result.counts.rated:,} episodes rated"
    print(result.model_dump_json() if as_json else f"Judging {result.id} is {result.status}, with {rated}.")


@app.command()
@options.with_flag_groups
def resume(
    judging_id: Id,
    caps: options.ResumeCapFlags,
    endpoint: options.KeyAndPriceFlags,
    as_json: AsJson = False,
    server: ServerUrl = None,
) -> None:
    """Ask the judge about the episodes that have no ratings yet."""
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation import models, progress

    with (
        models.settings_to_resume(judging_id, options.given(**vars(endpoint)), server) as settings,
        connect(server, settings, evaluates=True) as client,
    ):
        progress.await_judging(client, client.resume_judging(judging_id, **caps.changes()), as_json, server)
