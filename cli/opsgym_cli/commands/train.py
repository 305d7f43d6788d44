"""`opsgym train`"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from opsgym.paths import expanded
from opsgym_cli.options import ConfigFile, EnvName, Role, ServerUrl, Task, flags_in, with_flag_groups

app = typer.Typer(help="Train a LoRA adapter with TRL. Run a command again to resume it.", no_args_is_help=True)


_sft, _play, _grpo = flags_in("SFT"), flags_in("Rollouts"), flags_in("GRPO")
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
    actions: Annotated[Literal["json", "tools"], typer.Option(help="Act in JSON text, or by tool calls.")] = "json"
    layers: Annotated[
        int | None, typer.Option(help="Put a new adapter on only this many top layers, which trains faster.")
    ] = None
    seed: Annotated[int, typer.Option(help="Seeds the adapter's weights, the data order and sampling.")] = 0


@dataclass
class TeacherFlags:
    teacher: Annotated[str, _sft("The policy or configured model that plays the episodes to learn from.")] = "reference"
    tag: Annotated[str | None, _sft("Learn from the stored training episodes with this tag, and play none.")] = None
    min_score: Annotated[float | None, _sft("Learn from the episodes with at least this score, successes or not.")] = (
        None
    )


@dataclass
class FitFlags:
    episodes: Annotated[int, _sft("The number of training scenarios to learn from.")] = 200
    epochs: Annotated[float, _sft("The number of passes over the chats.")] = 1
    batch_size: Annotated[int, _sft("The number of chats in an update.")] = 4
    sft_rate: Annotated[float, _sft("The peak learning rate.")] = 2e-4


@dataclass
class PlayFlags:
    group_size: Annotated[int, _play("The number of rollouts of each scenario.")] = 8
    temperature: Annotated[float, _play("The sampling temperature.")] = 1.0
    max_tokens: Annotated[int, _play("The most tokens in a reply. A longer one counts as unparsed.")] = 512
    max_turns: Annotated[int | None, _play("End and grade a whole episode after this many replies.")] = None
    guide: Annotated[str | None, _play("Train on single steps. This policy plays on after each (baseline).")] = None
    horizon: Annotated[int | None, _play("Train on single steps. This many later ones count (all, with roles).")] = None


@dataclass
class GrpoFlags:
    steps: Annotated[int, _grpo("The number of updates.")] = 200
    groups: Annotated[int, _grpo("The number of scenarios in an update.")] = 4
    micro_batch: Annotated[int | None, _grpo("Rollouts in one backward pass (a group). More is faster.")] = None
    grpo_rate: Annotated[float, _grpo("The learning rate.")] = 2e-5
    kl: Annotated[float, _grpo("The weight of the KL divergence from the starting model in the loss.")] = 0.05
    validate_every: Annotated[int, _grpo("The number of updates between validations.")] = 20
    validation_episodes: Annotated[int, _grpo("Scenarios in a validation. With 0, the last adapter is kept.")] = 32


@app.command()
@with_flag_groups
def sft(output: Output, run: CommonFlags, source: TeacherFlags, fit: FitFlags, server: ServerUrl = None) -> None:
    """Warm-start an adapter on a teacher's episodes, or on stored ones."""
    from opsgym.training.config import SftRunConfig
    from opsgym_cli.training import pipeline

    config = pipeline.training_config(SftRunConfig, **vars(run), **vars(source), **vars(fit))
    pipeline.sft(config, expanded(output), server)


@app.command()
@with_flag_groups
def rft(
    output: Output,
    run: CommonFlags,
    play: PlayFlags,
    fit: FitFlags,
    rounds: Annotated[int, _sft("How many times the model plays --episodes scenarios and learns from them.")] = 1,
) -> None:
    """Improve an adapter by rejection sampling: fine-tune it on its own best episodes."""
    from opsgym.training.config import RftRunConfig
    from opsgym_cli.training import pipeline

    config = pipeline.training_config(RftRunConfig, **vars(run), **vars(play), **vars(fit), rounds=rounds)
    pipeline.rft(config, expanded(output))


@app.command()
@with_flag_groups
def grpo(output: Output, run: CommonFlags, play: PlayFlags, stage: GrpoFlags) -> None:
    """Improve an adapter on the scores of episodes that it plays itself."""
    from opsgym.training.config import GrpoRunConfig
    from opsgym_cli.training import pipeline

    pipeline.grpo(pipeline.training_config(GrpoRunConfig, **vars(run), **vars(play), **vars(stage)), expanded(output))


@app.command("all")
@with_flag_groups
def all_stages(
    output: Output,
    run: CommonFlags,
    source: TeacherFlags,
    fit: FitFlags,
    play: PlayFlags,
    grpo_flags: GrpoFlags,
    eval_episodes: Annotated[int, typer.Option(min=1, help="Held-out scenarios for each model.")] = 100,
    eval_split: Annotated[Literal["validation", "test"], typer.Option(help="Use validation while tuning.")] = "test",
    eval_base: Annotated[bool, typer.Option(help="Evaluate the base model too, which can take much longer.")] = True,
) -> None:
    """Run SFT and then GRPO, and evaluate the base model and both adapters on held-out scenarios."""
    from opsgym.training.config import GrpoRunConfig, SftRunConfig
    from opsgym_cli.training import pipeline

    pipeline.require_local_mode()
    sft_folder, grpo_folder = expanded(output) / "sft", expanded(output) / "grpo"
    sft_config = pipeline.training_config(SftRunConfig, **vars(run), **vars(source), **vars(fit))
    grpo_config = pipeline.training_config(
        GrpoRunConfig, **vars(replace(run, model=str(sft_folder))), **vars(play), **vars(grpo_flags)
    )
    pipeline.sft(sft_config, sft_folder, None)
    pipeline.grpo(grpo_config, grpo_folder)
    request = {"episodes": eval_episodes, "split": eval_split, "sampling": {"max_tokens": play.max_tokens}}
    base = {"base": run.model} if eval_base else {}
    pipeline.compare_stages(sft_config, base | {"sft": str(sft_folder), "grpo": str(grpo_folder)}, request)
