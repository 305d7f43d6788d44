"""`opsgym train`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from opsgym.paths import expanded
from opsgym_cli.options import ConfigFile, EnvName, Role, ServerUrl, Task, flags_in, with_flag_groups

app = typer.Typer(help="Train a LoRA adapter with TRL. Run a command again to resume it.", no_args_is_help=True)


_sft, _grpo = flags_in("SFT"), flags_in("GRPO")
Output = Annotated[Path, typer.Option(metavar="FOLDER", help="The folder for the adapter, checkpoints and curves.")]


@dataclass
class CommonFlags:
    env: EnvName
    task: Task = None
    role: Role = None
    config_file: ConfigFile = None
    model: Annotated[
        str, typer.Option(help="A model on the Hugging Face Hub or in a folder, or an adapter's folder.")
    ] = "Qwen/Qwen2.5-1.5B-Instruct"
    layers: Annotated[
        int | None, typer.Option(help="Put a new adapter on only this many top layers, which trains faster.")
    ] = None
    seed: Annotated[int, typer.Option(help="Seeds the adapter's weights, the data order and sampling.")] = 0


@dataclass
class SftFlags:
    teacher: Annotated[str, _sft("The policy or configured model that plays the episodes to learn from.")] = "reference"
    episodes: Annotated[int, _sft("The number of training scenarios that the teacher plays.")] = 200
    tag: Annotated[str | None, _sft("Learn from the stored training episodes with this tag, and play none.")] = None
    min_score: Annotated[float | None, _sft("Learn from the episodes with at least this score, successes or not.")] = (
        None
    )
    epochs: Annotated[float, _sft("The number of passes over the chats.")] = 1
    batch_size: Annotated[int, _sft("The number of chats in an update.")] = 4
    sft_rate: Annotated[float, _sft("The peak learning rate.")] = 2e-4


@dataclass
class GrpoFlags:
    guide: Annotated[str, _grpo("The policy that plays the steps before and after each decision.")] = "baseline"
    horizon: Annotated[int | None, _grpo("Later steps that count in a reward. 6 if there are roles, else 0.")] = None
    steps: Annotated[int, _grpo("The number of updates.")] = 200
    groups: Annotated[int, _grpo("The number of decisions in an update.")] = 4
    group_size: Annotated[int, _grpo("The number of replies sampled for each decision.")] = 8
    temperature: Annotated[float, _grpo("The sampling temperature.")] = 1.0
    max_tokens: Annotated[int, _grpo("The most tokens in a reply. A longer one counts as unparsed.")] = 512
    grpo_rate: Annotated[float, _grpo("The peak learning rate.")] = 2e-5


@app.command()
@with_flag_groups
def sft(output: Output, run: CommonFlags, stage: SftFlags, server: ServerUrl = None) -> None:
    """Warm-start an adapter on a teacher's episodes, or on stored ones."""
    from opsgym.training.config import SftRunConfig
    from opsgym_cli.training import pipeline

    pipeline.sft(pipeline.training_config(SftRunConfig, **vars(run), **vars(stage)), expanded(output), server)


@app.command()
@with_flag_groups
def grpo(output: Output, run: CommonFlags, stage: GrpoFlags) -> None:
    """Improve an adapter on live rewards, scoring each group of replies on forks of one state."""
    from opsgym.training.config import GrpoRunConfig
    from opsgym_cli.training import pipeline

    pipeline.grpo(pipeline.training_config(GrpoRunConfig, **vars(run), **vars(stage)), expanded(output))


@app.command("all")
@with_flag_groups
def all_stages(
    output: Output,
    run: CommonFlags,
    sft_flags: SftFlags,
    grpo_flags: GrpoFlags,
    eval_episodes: Annotated[int, typer.Option(min=1, help="Held-out scenarios for each model.")] = 100,
    eval_split: Annotated[Literal["validation", "test"], typer.Option(help="Use validation while tuning.")] = "test",
) -> None:
    """Run SFT and then GRPO, and evaluate the base model and both adapters on held-out scenarios."""
    from opsgym.training.config import GrpoRunConfig, SftRunConfig
    from opsgym_cli.training import pipeline

    pipeline.require_local_mode()
    sft_folder, grpo_folder = expanded(output) / "sft", expanded(output) / "grpo"
    sft_config = pipeline.training_config(SftRunConfig, **vars(run), **vars(sft_flags))
    grpo_config = pipeline.training_config(
        GrpoRunConfig, **vars(replace(run, model=str(sft_folder))), **vars(grpo_flags)
    )
    pipeline.sft(sft_config, sft_folder, None)
    pipeline.grpo(grpo_config, grpo_folder)
    request = {"episodes": eval_episodes, "split": eval_split, "sampling": {"max_tokens": grpo_flags.max_tokens}}
    pipeline.compare_stages(sft_config, {"base": run.model, "sft": str(sft_folder), "grpo": str(grpo_folder)}, request)
