"""`opsgym train`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from opsgym.types import Json
from opsgym_cli.options import ConfigFile, EnvName, Url

if TYPE_CHECKING:
    from opsgym.training.plans import Plan

PlanT = TypeVar("PlanT", bound="Plan")

app = typer.Typer(help="Train a LoRA adapter with TRL. Run a command again to go on with it.", no_args_is_help=True)

MODEL = "Qwen/Qwen2.5-1.5B-Instruct"


def _sft(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="SFT")


def _grpo(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="GRPO")


Output = Annotated[Path, typer.Option(metavar="FOLDER", help="For the adapter, its checkpoints and its curves.")]
Task = Annotated[str | None, typer.Option(help="The environment's first task if omitted.")]
Role = Annotated[str | None, typer.Option(help="Only this role, where the environment has several.")]
Model = Annotated[str, typer.Option(help="A model on the Hugging Face Hub or in a folder, or an adapter's folder.")]
Layers = Annotated[int | None, typer.Option(help="Give a new adapter only the top so many layers, which is faster.")]
Seed = Annotated[int, typer.Option(help="For the adapter's first weights, the order of the data and sampling.")]
Teacher = Annotated[str, _sft("The policy or configured model that plays the episodes to learn from.")]
Episodes = Annotated[int, _sft("How many training scenarios it plays.")]
Tag = Annotated[str | None, _sft("Play none, and learn from the stored training episodes that have this tag.")]
MinScore = Annotated[float | None, _sft("Learn only from episodes with at least this score.")]
Epochs = Annotated[float, _sft("Passes over the chats.")]
BatchSize = Annotated[int, _sft("Chats in an update.")]
SftRate = Annotated[float, _sft("The peak learning rate.")]
Guide = Annotated[str, _grpo("The policy that leads up to each decision and plays on after it.")]
Horizon = Annotated[int | None, _grpo("Steps of roll-out in a reward. 6 where there are roles, else 0.")]
Steps = Annotated[int, _grpo("Updates.")]
Groups = Annotated[int, _grpo("Decisions in an update.")]
GroupSize = Annotated[int, _grpo("Candidates for each decision.")]
Temperature = Annotated[float, _grpo("At which candidates are drawn.")]
MaxTokens = Annotated[int, _grpo("A longer reply counts as unreadable.")]
GrpoRate = Annotated[float, _grpo("The peak learning rate.")]


def _plan(kind: type[PlanT], flags: Json) -> PlanT:
    """Whatever can be refused without loading a model is refused now."""
    from opsgym.errors import InvalidInput
    from opsgym.training.plans import require_extra
    from opsgym.validation import parse
    from opsgym_cli import files

    require_extra()
    config = files.read_config(flags["config"] and Path(flags["config"]), flags["env"])
    given = flags | {"config": config, "options": {"role": flags["role"]} if flags["role"] else {}}
    plan = parse(kind, {name: given[name] for name in kind.model_fields}, "flags")
    policies = plan.rules().policies
    if "guide" in flags and flags["guide"] not in policies:
        raise InvalidInput.unknown("guide", flags["guide"], policies)
    return plan


@app.command()
def sft(
    context: typer.Context,
    env: EnvName,
    output: Output,
    task: Task = None,
    role: Role = None,
    config: ConfigFile = None,
    model: Model = MODEL,
    layers: Layers = None,
    seed: Seed = 0,
    teacher: Teacher = "reference",
    episodes: Episodes = 200,
    tag: Tag = None,
    min_score: MinScore = None,
    epochs: Epochs = 1,
    batch_size: BatchSize = 4,
    sft_rate: SftRate = 2e-4,
    url: Url = None,
) -> None:
    """Warm-start an adapter on a teacher's episodes, or on stored ones."""
    from opsgym.training.plans import SftPlan
    from opsgym_cli import pipeline

    pipeline.sft(_plan(SftPlan, context.params), output.expanduser(), url)


@app.command()
def grpo(
    context: typer.Context,
    env: EnvName,
    output: Output,
    task: Task = None,
    role: Role = None,
    config: ConfigFile = None,
    model: Model = MODEL,
    layers: Layers = None,
    seed: Seed = 0,
    guide: Guide = "baseline",
    horizon: Horizon = None,
    steps: Steps = 200,
    groups: Groups = 4,
    group_size: GroupSize = 8,
    temperature: Temperature = 1.0,
    max_tokens: MaxTokens = 512,
    grpo_rate: GrpoRate = 2e-5,
) -> None:
    """Improve an adapter on live rewards, scoring each group of replies on forks of one state."""
    from opsgym.training.plans import GrpoPlan
    from opsgym_cli import pipeline

    pipeline.grpo(_plan(GrpoPlan, context.params), output.expanduser())


@app.command("all")
def every_stage(
    context: typer.Context,
    env: EnvName,
    output: Output,
    task: Task = None,
    role: Role = None,
    config: ConfigFile = None,
    model: Model = MODEL,
    layers: Layers = None,
    seed: Seed = 0,
    eval_episodes: Annotated[int, typer.Option(min=1, help="Held-out scenarios for each of the three.")] = 100,
    eval_split: Annotated[Literal["validation", "test"], typer.Option(help="Tune on validation.")] = "test",
    teacher: Teacher = "reference",
    episodes: Episodes = 200,
    tag: Tag = None,
    min_score: MinScore = None,
    epochs: Epochs = 1,
    batch_size: BatchSize = 4,
    sft_rate: SftRate = 2e-4,
    guide: Guide = "baseline",
    horizon: Horizon = None,
    steps: Steps = 200,
    groups: Groups = 4,
    group_size: GroupSize = 8,
    temperature: Temperature = 1.0,
    max_tokens: MaxTokens = 512,
    grpo_rate: GrpoRate = 2e-5,
) -> None:
    """Run SFT and then GRPO, and evaluate the base model and both adapters on held-out scenarios."""
    from opsgym.training.plans import GrpoPlan, SftPlan
    from opsgym_cli import pipeline

    warm, improved = output.expanduser() / "sft", output.expanduser() / "grpo"
    first, second = _plan(SftPlan, context.params), _plan(GrpoPlan, context.params | {"model": str(warm)})
    pipeline.sft(first, warm, None)
    pipeline.grpo(second, improved)
    request = {"episodes": eval_episodes, "split": eval_split, "sampling": {"max_tokens": max_tokens}}
    pipeline.assess(first, {"base": model, "sft": str(warm), "grpo": str(improved)}, request)
