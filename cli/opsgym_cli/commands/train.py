"""`opsgym train`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from opsgym.paths import expanded
from opsgym_cli.options import ConfigFile, EnvName, Role, ServerUrl, Task, with_flag_groups

app = typer.Typer(help="Train a LoRA adapter with TRL. Run a command again to go on with it.", no_args_is_help=True)


def _sft(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="SFT")


def _grpo(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="GRPO")


Output = Annotated[Path, typer.Option(metavar="FOLDER", help="For the adapter, its checkpoints and its curves.")]


@dataclass
class Run:
    env: EnvName
    task: Task = None
    role: Role = None
    config: ConfigFile = None
    model: Annotated[
        str, typer.Option(help="A model on the Hugging Face Hub or in a folder, or an adapter's folder.")
    ] = "Qwen/Qwen2.5-1.5B-Instruct"
    layers: Annotated[
        int | None, typer.Option(help="Give a new adapter only the top so many layers, which is faster.")
    ] = None
    seed: Annotated[int, typer.Option(help="For the adapter's first weights, the order of the data and sampling.")] = 0


@dataclass
class Sft:
    teacher: Annotated[str, _sft("The policy or configured model that plays the episodes to learn from.")] = "reference"
    episodes: Annotated[int, _sft("How many training scenarios it plays.")] = 200
    tag: Annotated[str | None, _sft("Play none, and learn from the stored training episodes with this tag.")] = None
    min_score: Annotated[float | None, _sft("Learn from the episodes with at least this score, successes or not.")] = (
        None
    )
    epochs: Annotated[float, _sft("Passes over the chats.")] = 1
    batch_size: Annotated[int, _sft("Chats in an update.")] = 4
    sft_rate: Annotated[float, _sft("The peak learning rate.")] = 2e-4


@dataclass
class Grpo:
    guide: Annotated[str, _grpo("The policy that leads up to each decision and plays on after it.")] = "baseline"
    horizon: Annotated[int | None, _grpo("Steps of roll-out in a reward. 6 where there are roles, else 0.")] = None
    steps: Annotated[int, _grpo("Updates.")] = 200
    groups: Annotated[int, _grpo("Decisions in an update.")] = 4
    group_size: Annotated[int, _grpo("Candidates for each decision.")] = 8
    temperature: Annotated[float, _grpo("At which candidates are drawn.")] = 1.0
    max_tokens: Annotated[int, _grpo("A longer reply counts as unreadable.")] = 512
    grpo_rate: Annotated[float, _grpo("The peak learning rate.")] = 2e-5


@app.command()
@with_flag_groups
def sft(output: Output, run: Run, stage: Sft, server: ServerUrl = None) -> None:
    """Warm-start an adapter on a teacher's episodes, or on stored ones."""
    from opsgym.training.config import SftPlan
    from opsgym_cli.training import pipeline

    pipeline.sft(pipeline.planned(SftPlan, **vars(run), **vars(stage)), expanded(output), server)


@app.command()
@with_flag_groups
def grpo(output: Output, run: Run, stage: Grpo) -> None:
    """Improve an adapter on live rewards, scoring each group of replies on forks of one state."""
    from opsgym.training.config import GrpoPlan
    from opsgym_cli.training import pipeline

    pipeline.grpo(pipeline.planned(GrpoPlan, **vars(run), **vars(stage)), expanded(output))


@app.command("all")
@with_flag_groups
def every_stage(
    output: Output,
    run: Run,
    first: Sft,
    second: Grpo,
    eval_episodes: Annotated[int, typer.Option(min=1, help="Held-out scenarios for each of the three.")] = 100,
    eval_split: Annotated[Literal["validation", "test"], typer.Option(help="Tune on validation.")] = "test",
) -> None:
    """Run SFT and then GRPO, and evaluate the base model and both adapters on held-out scenarios."""
    from opsgym.training.config import GrpoPlan, SftPlan
    from opsgym_cli.training import pipeline

    pipeline.require_assessable()
    warm, improved = expanded(output) / "sft", expanded(output) / "grpo"
    sft_plan = pipeline.planned(SftPlan, **vars(run), **vars(first))
    grpo_plan = pipeline.planned(GrpoPlan, **vars(replace(run, model=str(warm))), **vars(second))
    pipeline.sft(sft_plan, warm, None)
    pipeline.grpo(grpo_plan, improved)
    request = {"episodes": eval_episodes, "split": eval_split, "sampling": {"max_tokens": second.max_tokens}}
    pipeline.assess(sft_plan, {"base": run.model, "sft": str(warm), "grpo": str(improved)}, request)
