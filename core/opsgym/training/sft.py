"""Warm-starts an adapter on exported chats, with TRL's `SFTTrainer`."""

import json
from pathlib import Path

import datasets
from trl import SFTConfig, SFTTrainer

from opsgym.errors import InvalidInput
from opsgym.training import runs, weights
from opsgym.training.config import SftRunConfig


def train(config: SftRunConfig, data: Path, folder: Path) -> None:
    datasets.disable_progress_bars()
    model, tokenizer = weights.load_to_train(config.model, config.layers, config.seed)
    with data.open("rb") as lines:
        # Episodes end in no fixed order, and the same seed should give the same run.
        rows = datasets.Dataset.from_list([{"messages": json.loads(line)["messages"]} for line in sorted(lines)])
    arguments = SFTConfig(
        **runs.arguments(folder, config.seed),
        num_train_epochs=config.epochs,
        per_device_train_batch_size=config.batch_size,
        learning_rate=config.sft_rate,
        warmup_steps=0.05,
        assistant_only_loss=True,
        max_length=None,  # the default would cut a chat off within its rules
    )
    try:
        trainer = SFTTrainer(model, arguments, train_dataset=rows, processing_class=tokenizer)
    except ValueError as error:  # usually a chat template in which TRL cannot find the agent's turns
        raise InvalidInput("bad_model", f"TRL cannot train {config.model}: {error}") from None
    runs.train(trainer, folder)
