"""Runs a TRL trainer with checkpoints, training curves and the saved adapter, for both SFT and GRPO."""

import csv
import json
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from transformers import PrinterCallback, TrainerCallback

from opsgym.training import weights
from opsgym.training.folders import CHECKPOINTS
from opsgym.types import Json

CURVES = ("loss", "reward", "invalid", "unparsed")
_WIDTH, _HEIGHT, _MARGIN = 560, 110, 60


def save_curves(folder: Path, logs: list[Json]) -> None:
    rows = [each for each in logs if "loss" in each]
    names = [name for name in CURVES if rows and name in rows[0]]
    with (folder / "curves.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["step", *names], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    pitch = _HEIGHT + _MARGIN
    panels = "".join(
        f'<g transform="translate({_MARGIN} {pitch * index + 30})">{_panel(name, [row[name] for row in rows])}</g>'
        for index, name in enumerate(names)
    )
    (folder / "curves.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH + 2 * _MARGIN}" height="{pitch * len(names)}" '
        f'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>{panels}</svg>\n'
    )


def _panel(name: str, values: list[float]) -> str:
    low, high = min(values), max(values)
    across, up = _WIDTH / max(len(values) - 1, 1), _HEIGHT / (high - low or 1)
    points = " ".join(f"{index * across:.1f},{_HEIGHT - (each - low) * up:.1f}" for index, each in enumerate(values))
    return (
        f'<text y="-8" font-weight="bold">{name}</text>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="none" stroke="#ccc"/>'
        f'<polyline points="{points}" fill="none" stroke="#1f6feb" stroke-width="1.5"/>'
        f'<g text-anchor="end"><text x="-6" y="10">{high:.3g}</text><text x="-6" y="{_HEIGHT}">{low:.3g}</text>'
        f'<text x="{_WIDTH}" y="{_HEIGHT + 15}">step {len(values)}</text></g>'
    )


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
