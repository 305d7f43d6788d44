"""Fine-tunes an adapter on the agent's turns of some episodes, with TRL's `SFTTrainer`."""

import json
from pathlib import Path
from typing import Any

import datasets
from trl import SFTConfig, SFTTrainer

from opsgym.errors import InvalidInput
from opsgym.training import runs, weights
from opsgym.training.config import FitRunConfig, SftRunConfig

_COLUMNS = ("messages", "tools", "input_ids", "assistant_masks")


def train(config: SftRunConfig, data: Path, folder: Path) -> None:
    fit(*weights.load_to_train(config.model, config.layers, config.seed), config, data, folder)


def fit(model: Any, tokenizer: Any, config: FitRunConfig, data: Path, folder: Path) -> None:
    """Each line of `data` is an exported chat, or a rollout's token ids with the mask of the model's own."""
    datasets.disable_progress_bars()
    with data.open("rb") as lines:
        rows = [{name: value for name, value in json.loads(line).items() if name in _COLUMNS} for line in lines]
    rows.sort(key=json.dumps)  # episodes end in no fixed order, and the same seed should give the same run
    arguments = SFTConfig(
        **runs.arguments(folder, config.seed),
        num_train_epochs=config.epochs,
        per_device_train_batch_size=config.batch_size,
        learning_rate=config.sft_rate,
        warmup_steps=0.05,
        assistant_only_loss="messages" in rows[0],
        max_length=None,  # the default would cut a chat off within its rules
    )
    dataset = datasets.Dataset.from_list(rows, on_mixed_types="use_json")
    try:
        trainer = SFTTrainer(model, arguments, train_dataset=dataset, processing_class=tokenizer)
    except ValueError as error:  # usually a chat template in which TRL cannot find the agent's turns
        raise InvalidInput("bad_model", f"TRL cannot train {config.model}: {error}") from None
    runs.train(trainer, folder)
