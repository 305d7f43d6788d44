"""Runs a TRL trainer with checkpoints and saves the adapter, for every method."""

import json
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from transformers import PrinterCallback, TrainerCallback

from opsgym.training import token_tree, weights
from opsgym.training.curves import CURVES, save_curves
from opsgym.training.folders import CHECKPOINTS
from opsgym.types import Json

_CHECKPOINT_SECONDS = 60


class Validation(NamedTuple):
    score: Callable[[], float]
    every: int  # updates


def is_begun(folder: Path) -> bool:
    return _last_checkpoint(folder / CHECKPOINTS) is not None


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


class _ValidationCallback(TrainerCallback):  # type: ignore[misc]
    """Scores the model at the start, at intervals and at the end, and saves each adapter that is the best so far."""

    def __init__(self, folder: Path, validation: Validation) -> None:
        self._folder = folder
        self._validation = validation

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, **rest: Any) -> None:
        if not state.global_step:
            self._validate(state, model)

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **rest: Any) -> None:
        if state.global_step % self._validation.every == 0 or state.global_step == state.max_steps:
            self._validate(state, model)
            control.should_save = True

    def _validate(self, state: Any, model: Any) -> None:
        step, score = state.global_step, self._validation.score()
        state.log_history.append({"step": step, "validation": score})
        print(f"Validation after step {step}: {score:.3f}", file=sys.stderr, flush=True)
        if _best(state.log_history)["step"] == step:
            _save_adapter(model, self._folder, step)


def _best(logs: list[Json]) -> Json:
    return max((each for each in logs if "validation" in each), key=lambda each: (each["validation"], each["step"]))


def _save_adapter(model: Any, folder: Path, step: int) -> None:
    # TRL keeps a copy of the starting adapter in the model, to measure the KL divergence from.
    model.save_pretrained(folder / CHECKPOINTS / f"adapter-{step}", selected_adapters=["default"])


def _last_checkpoint(checkpoints: Path) -> Path | None:
    """The trainer's state is written last, so a checkpoint that was cut short has none that can be read."""
    complete = {}
    for path in checkpoints.glob("checkpoint-*/trainer_state.json"):
        try:
            complete[json.loads(path.read_bytes())["global_step"]] = path.parent
        except ValueError:
            continue
    return complete[max(complete)] if complete else None


def train(trainer: Any, folder: Path, validation: Validation | None = None) -> None:
    """Leaves in `folder` the adapter that scored best in `validation`, or without one the last."""
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_ProgressCallback(folder))
    if validation:
        trainer.add_callback(_ValidationCallback(folder, validation))
    if token_tree.is_supported(model := trainer.model.get_base_model()):
        token_tree.share_prefixes(model)
    if checkpoint := _last_checkpoint(folder / CHECKPOINTS):
        print(f"Resuming from {checkpoint}", file=sys.stderr)
    trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    if validation:
        step = _best(trainer.state.log_history)["step"]
        kept = f"the adapter of step {step}" if step else "the starting adapter, since no later one matched it"
        print(f"Kept {kept}.", file=sys.stderr)
    else:
        _save_adapter(trainer.model, folder, step := trainer.state.global_step)
    # The adapter's config marks the run as finished, so it is copied last.
    files = (folder / CHECKPOINTS / f"adapter-{step}").glob("adapter_*")
    for path in sorted(files, key=lambda each: each.name == weights.ADAPTER):
        shutil.copy(path, folder)
    shutil.rmtree(folder / CHECKPOINTS)
