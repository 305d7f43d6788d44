import csv
import gc
import json
import shlex
import signal
from pathlib import Path

import pytest
import torch
import trl
from safetensors.torch import load_file
from tokenizers import ByteLevelBPETokenizer, Tokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from opsgym import registry
from opsgym.agents.messages import opening
from opsgym.episode import Episode
from opsgym_cli.app import app
from tests.support.processes import environment

torch.set_num_threads(1)


def pytest_collection_finish():
    """Workers and trainers collect garbage as they start, and would walk all of torch's objects each time."""
    gc.freeze()


def texts():
    for env in (registry.find(name)() for name in ("spatial", "supply", "logistics")):
        for seed in range(5):
            yield from (
                each["content"]
                for each in opening(env, Episode.start(env, "train", seed).observe(), native_tools=False)
            )
            yield json.dumps(env.tools())


def adapter(folder):
    return load_file(f"{folder}/adapter_model.safetensors")


def curve(folder, name):
    with Path(folder, "curves.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file) if row[name]]


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A tiny model with a chat template that has tool calls."""
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(
        texts(), 1200, show_progress=False, special_tokens=["<|pad|>", "<|im_start|>", "<|im_end|>"]
    )
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(pieces.to_str()), pad_token="<|pad|>", eos_token="<|im_end|>"
    )
    tokenizer.chat_template = (Path(trl.__file__).parent / "chat_templates/qwen2_5.jinja").read_text()
    return str(save_tiny_model(tmp_path_factory.mktemp("tiny"), tokenizer))


def save_tiny_model(folder, tokenizer):
    """A Llama of two layers with random weights."""
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1}
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": None, "eos_token_id": 2}
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, max_position_embeddings=4096, **sizes, **tokens))
    model.lm_head.weight.data *= 20  # an adapter cannot change it, and could otherwise never be sure of a token
    model.save_pretrained(folder)
    return folder


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, which has already paid for loading torch, and gives what it printed."""
    monkeypatch.setattr("os.environ", environment({"OPSGYM_DATA_DIR": tmp_path / "data", "COLUMNS": 200}))
    monkeypatch.chdir(tmp_path)

    def command(line):
        capsys.readouterr()
        handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
        try:
            assert not app(shlex.split(line), standalone_mode=False)
        finally:
            for each, handler in handlers.items():
                signal.signal(each, handler)
        return capsys.readouterr()

    return command
