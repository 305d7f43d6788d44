"""`opsgym eval`"""

from typing import Annotated, Any, Literal

import typer

from opsgym.choices import Split
from opsgym_cli import options
from opsgym_cli.options import ConfigFile, CostCap, OutputFlags, ServerUrl, TokenCap, model_flag, with_flag_groups


def _asking(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="What a model is sent")


@with_flag_groups
def evaluate(
    context: typer.Context,
    target: Annotated[
        str, typer.Argument(metavar="ENV", help="An environment, several with commas, all, or a YAML file.")
    ],
    reporting: OutputFlags,
    endpoint: options.EndpointFlags,
    task: options.Tasks = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(help="reference, baseline, random, noop or a configured model. Or ROLE=AGENT, for each role."),
    ] = None,
    role: options.Role = None,
    episodes: Annotated[int | None, typer.Option(min=1, help="Scenarios for each task. 20 if omitted.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Repeats of each scenario. 1 if omitted.")] = None,
    split: Annotated[Split | None, typer.Option(help="Which pool of scenarios. test if omitted.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The first seed. 0 if omitted.")] = None,
    config: ConfigFile = None,
    tag: Annotated[list[str] | None, typer.Option(help="A tag for each episode.")] = None,
    token_cap: TokenCap = None,
    cost_cap: CostCap = None,
    idempotency_key: Annotated[str | None, typer.Option(help="Given again, it gets the same evaluation.")] = None,
    system_prompt: Annotated[
        str | None, _asking("A text, or a file of it. It goes before the rules, or around {rules}.")
    ] = None,
    temperature: Annotated[float | None, _asking("Sent only if given.")] = None,
    max_tokens: Annotated[int | None, _asking("For each turn. Sent only if given.")] = None,
    weights: Annotated[
        list[str] | None, model_flag("Run this adapter's folder or Hugging Face model here. Or ROLE=WEIGHTS.")
    ] = None,
    model: Annotated[str | None, model_flag("The model's name at its endpoint.")] = None,
    actions: Annotated[Literal["tools", "json"] | None, model_flag("Tool calls (the default) or JSON.")] = None,
    server: ServerUrl = None,
) -> None:
    """Evaluate an agent and print its scores. By default: the shell's OPENAI_MODEL or the like, else baseline."""
    from opsgym.settings import Settings
    from opsgym_cli.connect import connect
    from opsgym_cli.evaluation import models, request
    from opsgym_cli.evaluation.progress import await_evaluation

    own = {"target", "config", "idempotency_key", "server", "weights", *vars(reporting)}
    flags = {name: value for name, value in context.params.items() if name not in own}
    named = [each.rstrip("/") for each in weights or ()]  # a shell completes a folder's name with one
    sources = {source: source for source in dict(map(request.role_and_name, named)).values()}  # named as typed
    own_settings = Settings.load()
    wish = request.read_arguments(
        target, flags | {"agent": [*(agent or ()), *named]}, config, {*own_settings.models, *sources}
    )
    with (
        models.hosting_weights(models.settings_for_evaluation(own_settings, wish, server), sources, server) as settings,
        connect(server, settings, evaluates=True) as client,
    ):
        evaluation = client.evaluate(**wish.request.model_dump(), idempotency_key=idempotency_key)
        if idempotency_key and not server and evaluation.status != "completed":
            evaluation = client.resume(evaluation.id)  # whichever process first took it may be gone
        await_evaluation(client, evaluation, reporting, server)
