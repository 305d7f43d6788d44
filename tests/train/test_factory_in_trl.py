import inspect
import re

import pytest
import torch
from transformers import AutoTokenizer, LlamaForCausalLM
from transformers.utils import get_json_schema

import opsgym
from opsgym import registry
from opsgym.training import EnvironmentFactory
from tests.support.processes import wait_for
from tests.support.programs import ROOT


@pytest.mark.parametrize("name", registry.names())
def test_trl_finds_each_tasks_own_tools_and_no_other(name):
    for task in registry.find(name).tasks:
        rollout, tools = EnvironmentFactory(name, task)(), registry.find(name)(task).tools()
        public = {each for each, _ in inspect.getmembers(type(rollout), inspect.isfunction) if each[0] != "_"}
        assert public == {"reset", "get_reward", *(tool["name"] for tool in tools)}
        for tool in tools:
            found, own = get_json_schema(getattr(rollout, tool["name"]))["function"]["parameters"], tool["parameters"]
            assert set(found.get("required", ())) == set(own.get("required", ()))
            assert found["properties"].keys() == own["properties"].keys()
            for field, schema in own["properties"].items():
                assert found["properties"][field].get("enum") == schema.get("enum")
                assert found["properties"][field]["type"] == schema.get("type", found["properties"][field]["type"])


def test_the_documented_example_trains_against_a_server_and_ends_every_episode(local, tiny, tmp_path, monkeypatch):
    """Random weights call no tool, so the first turn of every other rollout is written for them."""
    call = '{"name": "get_tracking", "arguments": {"order_id": "ORD-88421"}}'
    written = AutoTokenizer.from_pretrained(tiny).encode(f"<tool_call>\n{call}\n</tool_call><|im_end|>")
    generate = LlamaForCausalLM.generate

    def first_turn_written(self, input_ids, **settings):
        monkeypatch.setattr(LlamaForCausalLM, "generate", generate)
        ids = generate(self, input_ids=input_ids, **settings)
        ids[0, input_ids.shape[1] :][: len(written)] = torch.tensor(written)
        return ids

    monkeypatch.setattr(LlamaForCausalLM, "generate", first_turn_written)
    monkeypatch.chdir(tmp_path)
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)
    small = "max_steps=1, num_generations=2, per_device_train_batch_size=2, use_cpu=True, bf16=False"
    changes = {
        "http://localhost:8000": local.url,
        "Qwen/Qwen2.5-1.5B-Instruct": tiny,
        "length=4096": f"length=200, {small}",
        "rows(1000)": "rows(1)",
    }
    for old, new in changes.items():
        assert old in example
        example = example.replace(old, new)
    exec(example, {})
    with opsgym.Client(local.url) as client:
        wait_for(lambda: len(client.episodes(task="order_tracking").items) == 2, "both episodes")
        assert sorted(each.tools for each in client.episodes(task="order_tracking").items) == [[], ["get_tracking"]]
