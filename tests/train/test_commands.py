import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoTokenizer

import opsgym
from opsgym.providers.local import LocalModel
from opsgym.training import runs
from opsgym.training.chat_format import Reply
from opsgym.training.rollouts import EpisodePlayer
from opsgym.training.samplers import TreeSampler
from tests.support.programs import ROOT
from tests.train.conftest import adapter, curve

QUICK_GRPO = "--steps 3 --groups 1 --group-size 4 --max-tokens 16 --validation-episodes 1"


def fail_on_call(monkeypatch, owner, name, number, fault):
    real, calls = getattr(owner, name), []

    def failing(*arguments):
        calls.append(1)
        if len(calls) == number:
            raise fault
        return real(*arguments)

    monkeypatch.setattr(owner, name, failing)


def test_the_notebook_teaches_a_model_to_answer_and_grpo_then_moves_it(run, tiny):
    cells = json.loads((ROOT / "examples/training.ipynb").read_text())["cells"]
    lines = re.findall(r"^!opsgym (.*)", "\n".join("".join(each["source"]) for each in cells), re.MULTILINE)
    sizes = {
        "train sft": "--epochs 3 --sft-rate 1e-2",
        "train grpo": "--steps 3 --group-size 16 --validation-episodes 0",
        "eval spatial --task object_location --max": "--episodes 6",
    }
    for line in lines:
        more = next((flags for command, flags in sizes.items() if line.startswith(command)), "")
        rest = re.sub("|".join(rf"{flag} \S+" for flag in more.split()[::2]), "", line)  # a flag is taken only once
        printed = run(f"{rest.replace('{MODEL}', tiny)} {more}").out
    assert "B: run/grpo" in printed
    loss = curve("run/sft", "loss")
    assert loss[-1] < loss[0] / 5
    assert len(curve("run/grpo", "reward")) == 3 and min(curve("run/grpo", "invalid")) < 0.5
    assert len(ElementTree.parse("run/grpo/curves.svg").findall(".//{*}polyline")) == 6
    before, after = adapter("run/sft"), adapter("run/grpo")
    assert all(0 < (after[name] - before[name]).abs().max() < 0.01 for name in before)
    scores = json.loads(run(f"compare {tiny} run/sft --json").out)["overall"]
    assert scores["mean_a"] == 0 < scores["mean_b"]


def test_one_command_takes_a_role_through_every_stage_and_another_plays_two(run, tiny, monkeypatch):
    monkeypatch.setattr("opsgym.training.collector.has_spread", bool)  # two episodes teach the model no action
    Path("short.yaml").write_text("max_steps: 2")
    game = "supply --task v2_train_easy --config short.yaml"
    command = f"train all {game} --role center --model {tiny} --output center --layers 1 --teacher baseline"
    command += f" --episodes 2 --eval-episodes 1 {QUICK_GRPO}"
    printed = run(command).out
    for term in ("global_score", "center_score", "welfare", "unparsed_turns", "invalid_entries"):
        assert re.search(rf"{term}( +-?[\d,.]+){{3}}", printed)
    assert all(".layers.1." in name for name in adapter("center/grpo"))
    again = run(command)
    assert again.out == printed.partition("\n")[2] and "Step" not in again.err
    assert re.findall(r"(\w+) \(A\) against (\w+)", run(f"{command} --no-eval-base").out) == [("sft", "grpo")]
    retrained = {name: each + 1 for name, each in adapter("center/sft").items()}
    save_file(retrained, "center/sft/adapter_model.safetensors")
    with pytest.raises(opsgym.InvalidInput, match="grpo holds a run with weights"):
        run(command)

    run(f"train sft {game} --role warehouse --model {tiny} --output warehouse --teacher baseline --episodes 1")
    run(f"eval {game} --weights center=center/grpo --weights warehouse=warehouse/ --episodes 1 --max-tokens 4")
    episode = json.loads(run("export --agent center=center/grpo,warehouse=warehouse").out)
    agents = {view: turn["agent"] for view, turn in episode["steps"][0]["turn"]["views"].items()}
    assert agents == {"center": "center/grpo"} | dict.fromkeys(("north", "east", "south"), "warehouse")


@pytest.mark.parametrize("stage", ["sft spatial --episodes 6 --batch-size 2", f"grpo spatial {QUICK_GRPO}"])
def test_a_stopped_run_goes_on_to_the_same_adapter_and_curves(run, tiny, stage, monkeypatch):
    if stage.startswith("grpo"):  # random weights earn nothing, so there would be nothing to learn from
        monkeypatch.setattr(EpisodePlayer, "groups", rewarded_by_tokens(EpisodePlayer.groups))
    monkeypatch.setattr(runs, "_CHECKPOINT_SECONDS", 0)
    run(f"train {stage} --model {tiny} --output whole")
    fail_on_call(monkeypatch, runs, "save_curves", 2, MemoryError)
    with pytest.raises(MemoryError):
        run(command := f"train {stage} --model {tiny} --output broken")
    (torn := Path("broken/checkpoints/checkpoint-2")).mkdir()
    (torn / "trainer_state.json").write_text('{"global_')
    with pytest.raises(opsgym.InvalidInput, match="seed 0, not 1"):
        run(f"{command} --seed 1")
    assert "checkpoint-1\nStep 2 of 3" in run(command).err
    assert any(each.any() for name, each in adapter("whole").items() if "lora_B" in name)
    torch.testing.assert_close(adapter("broken"), adapter("whole"))
    assert curve("broken", "loss") == pytest.approx(curve("whole", "loss"))


def rewarded_by_tokens(groups):
    def rewarded(*arguments):
        return [[replace(each, reward=each.completion[0] % 7) for each in group] for group in groups(*arguments)]

    return rewarded


def test_a_model_that_writes_no_action_is_stopped_before_it_trains(run, tiny):
    with pytest.raises(opsgym.InvalidInput, match=r"0 of 20 groups.*100% of the replies.*opsgym train sft"):
        run(f"train grpo spatial --model {tiny} --output run {QUICK_GRPO}")
    assert not list(Path().glob("run/*"))


def test_an_adapter_that_was_trained_on_tool_calls_is_evaluated_with_them(run, tiny, monkeypatch):
    game, tokenizer = "logistics --task order_tracking", AutoTokenizer.from_pretrained(tiny)
    run(f"train sft {game} --actions tools --model {tiny} --output sft --episodes 1")
    call = '<tool_call>\n{"name": "get_tracking", "arguments": {"order_id": "ORD-1"}}\n</tool_call><|im_end|>'
    prompts = []

    def sample(sampler, batch, decoding):
        prompts.extend(tokenizer.batch_decode(batch))
        return [Reply(tokenizer.encode(call))] * len(batch)

    monkeypatch.setattr(TreeSampler, "__call__", sample)
    run(f"eval {game} --weights sft --episodes 1")
    step = json.loads(run("export --agent sft").out)["steps"][0]
    assert step["turn"]["tool_calls"] and step["action"]["parameters"] == {"order_id": "ORD-1"}
    assert "<tools>" in prompts[0] and call in prompts[1] and "<tool_response>" in prompts[1]


def test_a_failed_evaluation_of_weights_resumes_unless_they_have_changed(run, tiny, monkeypatch):
    shutil.copytree(tiny, "model")
    fail_on_call(monkeypatch, LocalModel, "complete", 2, MemoryError)
    with pytest.raises(opsgym.OpsgymError, match="MemoryError") as stop:
        run("eval spatial --task object_location --weights model --episodes 3 --max-tokens 2")
    resume = str(stop.value).rpartition("opsgym ")[2]
    shutil.copy("model/model.safetensors", extra := Path("model/more.safetensors"))
    with pytest.raises(opsgym.Conflict, match="OPSGYM_MODELS lacks"):
        run(resume)
    extra.unlink()
    assert json.loads(run(f"{resume} --json").out)["counts"]["completed"] == 3


def test_sft_can_learn_from_the_good_training_episodes_of_a_tag(run, tiny):
    run("eval spatial --task object_location --agent random --split train --episodes 12 --tag mine")
    run("eval spatial --task object_location --agent reference --split validation --episodes 1 --tag mine")
    run(f"train sft spatial --tag mine --min-score 1 --model {tiny} --output run")
    good = json.loads(run("episodes list --split train --min-score 1 --json").out)["items"]
    learnt = [json.loads(line)["episode"] for line in Path("run/data.jsonl").read_text().splitlines()]
    assert 0 < len(good) < 12 and learnt == [each["id"] for each in good]


def test_a_chat_template_that_trl_cannot_train_on_is_named(run, tiny):
    shutil.copytree(tiny, "model")
    Path("model/chat_template.jinja").write_text("{% for each in messages %}{{ each.content }}{% endfor %}")
    with pytest.raises(opsgym.InvalidInput, match=r"cannot train model: .*chat template"):
        run("train sft spatial --episodes 1 --model model --output run")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train all spatial --output run --guide nobody", "Unknown guide"),
        ("train all spatial --output run --group-size 1", "group_size"),
        ("train all spatial --output run --micro-batch 5", "must divide the 32 rollouts"),
        ("train sft spatial --output run --role center", "role"),
        ("train sft spatial --output run --teacher nobody", "Unknown agent"),
        ("train sft spatial --output run --tag none", "Nothing to export"),
        ("train grpo spatial --output run --model ./empty", "cannot be loaded"),
        ("train grpo spatial --output .", "holds something else"),
        ("eval spatial --weights ./empty", "cannot be loaded"),
        ("eval spatial --weights run --url {url}", "only in local mode"),
    ],
)
def test_a_mistake_is_named_and_does_not_take_the_folder(run, local, command, cause):
    Path("empty").mkdir()
    with pytest.raises(opsgym.InvalidInput, match=cause):
        run(command.format(url=local.url))
    assert not list(Path().glob("run/*"))
