import json
import math

import pytest
from datasets import load_dataset
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

import opsgym
from opsgym import registry
from tests.core.agents.test_messages import action_in
from tests.support.api import Api

ENV = registry.find("logistics")("shipment_rerouting")


@pytest.fixture(scope="module")
def client(local):
    with Api(local.url) as api, opsgym.Client(local.url) as client:
        for agent in ("reference", "random"):
            api.finished(api.submit(agent, tasks=[ENV.task], episodes=3, split="train", tags=["lessons"]))
        yield client


def loaded(client, folder, format, actions):
    client.export(path := folder / "rows.jsonl", format=format, actions=actions, tag="lessons")
    rows = load_dataset("json", data_files=str(path), split="train", cache_dir=folder / "cache")
    assert list(rows) == [json.loads(line) for line in path.read_bytes().splitlines()]
    return rows


def assert_is_episode(messages, record, steps=None):
    record = record.model_copy(update={"steps": record.steps[:steps]})
    assert ENV.rules() in messages[0]["content"]
    seen = [ENV.describe(record.first_observation, None), *(ENV.describe(s.observation, s.info) for s in record.steps)]
    assert [each["content"] for each in messages[1::2]] == seen[:-1]
    assert [action_in(ENV, each) for each in messages[2::2]] == [step.action for step in record.steps]


def one_step(trainer, config, model, rows, folder):
    settings = {"max_steps": 1, "per_device_train_batch_size": 1, "max_length": None, "use_cpu": True, "bf16": False}
    arguments = config(str(folder), save_strategy="no", **settings)
    return trainer(model, args=arguments, train_dataset=rows).train().training_loss


@pytest.mark.parametrize("actions", ["tools", "json"])
def test_the_sft_export_loads_equals_the_episodes_and_trains(client, tiny, tmp_path, actions):
    rows = loaded(client, tmp_path, "sft", actions)
    assert sorted(rows["episode"]) == sorted(each.id for each in client.episodes(tag="lessons", success=True).items)
    for row in rows:
        assert_is_episode(row["messages"], client.episode(row["episode"]))
        assert [each["function"] for each in row.get("tools", ())] == (ENV.tools() if actions == "tools" else [])
    assert one_step(SFTTrainer, SFTConfig, tiny, rows, tmp_path) > 1


@pytest.mark.parametrize("actions", ["tools", "json"])
def test_the_dpo_export_loads_equals_the_episodes_and_trains(client, tiny, tmp_path, actions):
    rows = loaded(client, tmp_path, "dpo", actions)
    assert len(rows) == 3
    for row in rows:
        chosen, rejected = client.episode(row["chosen_episode"]), client.episode(row["rejected_episode"])
        assert chosen.seed == rejected.seed and chosen.grade["score"] > rejected.grade["score"]
        for side, record in (("chosen", chosen), ("rejected", rejected)):
            assert [each["role"] for each in row[side]] == ["assistant"]
            assert_is_episode(row["prompt"] + row[side], record, len(row["prompt"]) // 2)
    assert one_step(DPOTrainer, DPOConfig, tiny, rows, tmp_path) == pytest.approx(math.log(2), abs=0.01)
