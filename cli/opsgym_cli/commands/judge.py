"""`opsgym judge` and `opsgym judgings`"""

from pathlib import Path
from typing import Annotated

import typer

from opsgym_cli import options
from opsgym_cli.options import AsJson, CostCap, TokenCap, Url, endpoint

app = typer.Typer(help="Show, cancel and resume the runs of `opsgym judge`.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="The judging's id.")]


def judge(
    evaluation_id: Annotated[str, typer.Argument(metavar="EVALUATION", help="The id of an evaluation that has ended.")],
    model: Annotated[str, typer.Option(help="The judge: a configured model, or its name at --base-url.")],
    rubric: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A text file that says how to rate. A default one if omitted.")
    ] = None,
    temperature: Annotated[float | None, typer.Option(help="Sent only if given.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="For each verdict. Sent only if given.")] = None,
    token_cap: TokenCap = None,
    cost_cap: CostCap = None,
    base_url: Annotated[str | None, endpoint("An OpenAI-compatible URL, such as http://localhost:8080/v1.")] = None,
    api_key_env: options.ApiKeyEnv = None,
    response_format: Annotated[bool | None, endpoint("Send the verdict's JSON schema. It is sent if omitted.")] = None,
    max_concurrency: Annotated[int | None, endpoint("Requests at once. 8 if omitted.")] = None,
    requests_per_minute: Annotated[float | None, endpoint("At most this many.")] = None,
    input_price: options.InputPrice = None,
    output_price: options.OutputPrice = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Have a model rate an evaluation's prose for tone, relevance and honesty. No grade changes."""
    from opsgym.api.evaluations import NewEvaluation
    from opsgym.settings import Settings
    from opsgym.validation import parse
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation import models, progress, prompts
    from opsgym_cli.evaluation.request import EvalArguments

    text = prompts.read_prompt_file(rubric, "rubric") if rubric else None
    fields = options.given(
        model=model,
        base_url=base_url,
        api_key_env=api_key_env,
        response_format=response_format,
        max_concurrency=max_concurrency,
        requests_per_minute=requests_per_minute,
        input_price=input_price,
        output_price=output_price,
    )
    # On a server the model's name alone is enough, as it is for a name that comes from a variable.
    wish = EvalArguments(parse(NewEvaluation, {"env": [], "agent": model}, "model"), fields, named_by_variable=True)
    sampling = options.given(temperature=temperature, max_tokens=max_tokens)
    caps = options.given(token_cap=token_cap, cost_cap=cost_cap)
    with connect(url, models.settings_for(Settings.load(), wish, url), evaluates=True) as client:
        judging = client.judge(evaluation_id, model, rubric=text, sampling=sampling, **caps)
        progress.await_judging(client, judging, as_json, url)


@app.command()
def show(judging_id: Id, as_json: AsJson = False, url: Url = None) -> None:
    """Print a judging's mean ratings so far."""
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation import progress
    from opsgym_cli.render import terminal

    with connect(url) as client:
        result = client.judging(judging_id)
    terminal.show_or_dump(result, lambda each: progress.show_judging(each, url), as_json)
    if result.error and not as_json:
        terminal.say(result.error, "red")


@app.command()
def cancel(judging_id: Id, as_json: AsJson = False, url: Url = None) -> None:
    """Stop a judging. Its verdicts so far stay, and it can be resumed."""
    from opsgym_cli.connect import connect

    with connect(url) as client:
        result = client.cancel_judging(judging_id)
    rated = f"{result.counts.rated:,} episodes rated"
    print(result.model_dump_json() if as_json else f"Judging {result.id} is {result.status}, with {rated}.")


@app.command()
def resume(
    judging_id: Id,
    token_cap: TokenCap = None,
    cost_cap: CostCap = None,
    no_caps: options.NoCaps = False,
    api_key_env: options.ApiKeyEnv = None,
    input_price: options.InputPrice = None,
    output_price: options.OutputPrice = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Ask the judge about the episodes that have no ratings yet."""
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation import models, progress

    caps = options.new_caps(token_cap, cost_cap, no_caps)
    changes = options.given(api_key_env=api_key_env, input_price=input_price, output_price=output_price)
    with (
        models.settings_to_resume(judging_id, changes, url) as settings,
        connect(url, settings, evaluates=True) as client,
    ):
        progress.await_judging(client, client.resume_judging(judging_id, **caps), as_json, url)
