"""Runs a TRL trainer with checkpoints and saves the adapter, for both SFT and GRPO."""

import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from transformers import PrinterCallback, TrainerCallback

from opsgym.training import weights
from opsgym.training.curves import CURVES, save_curves
from opsgym.training.folders import CHECKPOINTS
from opsgym.types import Json

_CHECKPOINT_SECONDS = 60


def finished(folder: Path) -> bool:
    return (folder / weights.ADAPTER).is_file()


def arguments(folder: Path, seed: int) -> Json:
    on_cpu = weights.device() == "cpu"
    return {
        "output_dir": str(folder / CHECKPOINTS),
        "seed": seed,
        "use_cpu": on_cpu,
        "bf16": weights.has_bf16(),
        "activation_checkpointing": not on_cpu,  # it saves memory but costs time, which matters more on a CPU
        "logging_steps": 1,
        "save_strategy": "no",  # `_ProgressCallback` saves once a minute
        "save_total_limit": 2,
        "disable_tqdm": True,
        "report_to": "none",
    }


class _ProgressCallback(TrainerCallback):  # type: ignore[misc]
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._saved_at = -float("inf")

    def on_step_end(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        if time.monotonic() - self._saved_at >= _CHECKPOINT_SECONDS:
            control.should_save, self._saved_at = True, time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, **rest: Any) -> None:
        if "loss" in (last := state.log_history[-1]):
            save_curves(self._folder, state.log_history)
            figures = ", ".join(f"{name} {last[name]:.3f}" for name in CURVES if name in last)
            print(f"Step {state.global_step} of {state.max_steps}: {figures}", file=sys.stderr, flush=True)


def _last_checkpoint(checkpoints: Path) -> Path | None:
    """The trainer's state is written last, so a checkpoint that was cut short has none that can be read."""
    complete = {}
    for path in checkpoints.glob("checkpoint-*/trainer_state.json"):
        try:
            complete[json.loads(path.read_bytes())["global_step"]] = path.parent
        except ValueError:
            continue
    return complete[max(complete)] if complete else None


def train(trainer: Any, folder: Path) -> None:
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_ProgressCallback(folder))
    checkpoints = Path(trainer.args.output_dir)
    if checkpoint := _last_checkpoint(checkpoints):
        print(f"Resuming from {checkpoint}", file=sys.stderr)
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    trainer.model.save_pretrained(final := checkpoints / "final")
    # The adapter's config marks the run as finished, so it is moved last.
    for path in sorted(final.glob("adapter_*"), key=lambda each: each.name == weights.ADAPTER):
        path.replace(folder / path.name)
    shutil.rmtree(checkpoints)
