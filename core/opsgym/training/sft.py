"""Warm-starts an adapter on exported chats, with TRL's `SFTTrainer`."""

import json
from pathlib import Path

import datasets
from trl import SFTConfig, SFTTrainer

from opsgym.errors import InvalidInput
from opsgym.training import runs, weights
from opsgym.training.config import SftPlan


def train(plan: SftPlan, data: Path, folder: Path) -> None:
    datasets.disable_progress_bars()
    model, tokenizer = weights.load_to_train(plan.model, plan.layers, plan.seed)
    with data.open("rb") as lines:
        # Episodes end in no fixed order, and the same seed should give the same run.
        rows = datasets.Dataset.from_list([{"messages": json.loads(line)["messages"]} for line in sorted(lines)])
    config = SFTConfig(
        **runs.arguments(folder, plan.seed),
        num_train_epochs=plan.epochs,
        per_device_train_batch_size=plan.batch_size,
        learning_rate=plan.sft_rate,
        warmup_steps=0.05,
        assistant_only_loss=True,
        max_length=None,  # the default would cut a chat off within its rules
    )
    try:
        trainer = SFTTrainer(model, config, train_dataset=rows, processing_class=tokenizer)
    except ValueError as error:  # as a rule, a chat template in which TRL cannot find the agent's turns
        raise InvalidInput("bad_model", f"TRL cannot train {plan.model}: {error}") from None
    runs.train(trainer, folder)
