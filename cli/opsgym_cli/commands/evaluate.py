"""`opsgym eval`"""

from typing import Annotated

import typer

from opsgym.choices import Split
from opsgym_cli import options
from opsgym_cli.options import ConfigFile, CostCap, OutputFlags, ServerUrl, TokenCap, model_flag, with_flag_groups

_request_flag = options.flags_in("What a model is sent")


@with_flag_groups
def evaluate(
    context: typer.Context,
    target: Annotated[
        str, typer.Argument(metavar="ENV", help="An environment, several with commas, all, or a YAML file.")
    ],
    output_flags: OutputFlags,
    endpoint: options.EndpointFlags,
    program: options.ProgramFlags,
    name: Annotated[
        str | None, options.flags_in("A program")("The name to store its results under, such as a release's.")
    ] = None,
    task: options.Tasks = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            help="A policy such as baseline, a configured model, or your program as FILE.py:FUNCTION or "
            "MODULE:FUNCTION. Or ROLE=AGENT, for each role."
        ),
    ] = None,
    role: options.Role = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Play this dataset's rows: all, or a sample of --episodes.")
    ] = None,
    episodes: Annotated[
        int | None, typer.Option(min=1, help="The number of scenarios for each task. 20 if omitted.")
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Repeats of each scenario. 1 if omitted.")] = None,
    split: Annotated[Split | None, typer.Option(help="The split to take scenarios from. test if omitted.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The first seed. 0 if omitted.")] = None,
    config: ConfigFile = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag for each episode.")] = None,
    token_cap: TokenCap = None,
    cost_cap: CostCap = None,
    idempotency_key: Annotated[
        str | None, typer.Option(help="A repeat with the same key finds the same evaluation.")
    ] = None,
    system_prompt: Annotated[
        str | None, _request_flag("Text, or the name of a text file. The rules follow it, or replace {rules} in it.")
    ] = None,
    temperature: Annotated[float | None, _request_flag("The sampling temperature. Sent only if given.")] = None,
    max_tokens: Annotated[int | None, _request_flag("The most tokens in a reply. Sent only if given.")] = None,
    weights: Annotated[
        list[str] | None, model_flag("Run this adapter's folder or Hugging Face model here. Or ROLE=WEIGHTS.")
    ] = None,
    model: options.Model = None,
    logprobs: Annotated[bool | None, model_flag("Store the log-probability of each token of a reply.")] = None,
    token_ids: Annotated[bool | None, model_flag("Store each turn's token ids, which vLLM can give.")] = None,
    actions: options.Actions = None,
    server: ServerUrl = None,
) -> None:
    """Evaluate an agent and print its scores. The default is the model in OPENAI_MODEL, or else baseline."""
    from opsgym.settings import Settings
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation import external, models, request
    from opsgym_cli.evaluation.progress import await_evaluation

    not_in_request = {"target", "name", "config", "idempotency_key", "server", "weights"}
    not_in_request |= {*vars(output_flags), *vars(program)}
    flags = {key: value for key, value in context.params.items() if key not in not_in_request}
    weight_flags = [each.rstrip("/") for each in weights or ()]  # shell completion adds a slash to a folder
    sources = {source: source for source in dict(map(request.role_and_name, weight_flags)).values()}
    configured = Settings.load()
    arguments = request.read_arguments(
        target, flags | {"agent": [*(agent or ()), *weight_flags]}, config, {*configured.models, *sources}
    )
    own = external.agent_for(configured, arguments, program, server)
    submitted = external.to_submit(arguments.request, own, name)
    with (
        models.settings_with_weights(
            models.settings_for_evaluation(configured, arguments, server), sources, server
        ) as settings,
        connect(server, settings, evaluates=not own) as client,
    ):
        evaluation = client.evaluate(**submitted.model_dump(exclude_unset=True), idempotency_key=idempotency_key)
        if idempotency_key and (own or not server) and evaluation.status != "completed":
            evaluation = external.resume(client, evaluation)  # the process that started it may have exited
        await_evaluation(client, evaluation, output_flags, server, own=own)
