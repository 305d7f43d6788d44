"""Loads a model or an adapter, from a folder or from the Hugging Face Hub."""

import json
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from opsgym.errors import InvalidInput
from opsgym.paths import expanded

ADAPTER = "adapter_config.json"


def device() -> str:
    found = torch.accelerator.current_accelerator(check_available=True)
    return found.type if found else "cpu"


def has_bf16() -> bool:
    """Whether the hardware supports bfloat16. Emulating it is slower than using float32."""
    if device() == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device() == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def load(source: str) -> tuple[Any, Any]:
    """Returns the model, with its adapter if `source` is one, and the tokenizer."""
    transformers.utils.logging.disable_progress_bar()
    folder = expanded(source)
    # An adapter records where its base is, and must find it from any working directory.
    name = str(folder.resolve()) if folder.is_dir() else source
    try:
        adapted = (folder / ADAPTER).is_file()
        base = json.loads((folder / ADAPTER).read_bytes())["base_model_name_or_path"] if adapted else name
        model: Any = AutoModelForCausalLM.from_pretrained(base, dtype=torch.bfloat16 if has_bf16() else torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(base)
        if adapted:
            model = PeftModel.from_pretrained(model, name, is_trainable=True)
    except Exception as error:  # the Hub, safetensors and transformers have no base class in common
        cause = str(error).strip().partition("\n")[0]
        raise InvalidInput("bad_model", f"{source} cannot be loaded as a model or an adapter: {cause}") from None
    if not tokenizer.chat_template:
        raise InvalidInput("bad_model", f"{source} has no chat template. Use an instruction-tuned model.")
    return model.to(device()), tokenizer


def load_to_train(source: str, layers: int | None, seed: int) -> tuple[Any, Any]:
    """An existing adapter is trained further. A base model gets a new one, on its top `layers` or on all."""
    model, tokenizer = load(source)
    if not isinstance(model, PeftModel):
        transformers.set_seed(seed)
        depth = model.config.get_text_config().num_hidden_layers
        frozen = "|".join(map(str, range(depth - (layers or depth))))
        lower = rf".*\.layers\.({frozen})\..*" if frozen else None
        lora = LoraConfig(
            r=16, lora_alpha=32, target_modules="all-linear", exclude_modules=lower, task_type="CAUSAL_LM"
        )
        model = get_peft_model(model, lora)
    return model, tokenizer
