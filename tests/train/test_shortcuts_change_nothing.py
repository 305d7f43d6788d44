import pytest
import torch
from trl.trainer.utils import add_fused_lm_head

from opsgym.providers.errors import ContextOverflow
from opsgym.providers.local import Decoder
from opsgym.training import attention, thrift, weights


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(weights, "has_bf16", lambda: False)


@pytest.mark.parametrize("shape", ["shared rules", "one prompt", "padded on the left", "one row"])
def test_log_probabilities_and_gradients_are_those_of_stock_trl(tiny, shape):
    torch.manual_seed(0)
    ids = torch.randint(3, 1000, (1 if shape == "one row" else 3, 300))
    ids[:, : 280 if shape == "one prompt" else 150] = ids[0, : 280 if shape == "one prompt" else 150].clone()
    mask = torch.ones_like(ids)
    mask[-1, 290:] = 0
    if shape == "padded on the left":
        mask[0, :7] = 0
    labels = ids.masked_fill(mask == 0, -100)
    labels[:, :140] = -100

    def measured(economical):
        model, _ = weights.load(tiny)
        add_fused_lm_head(model, temperature=0.7, outputs=("log_probs", "entropy", "is_top1"))
        if economical:
            model.set_attn_implementation(attention.NAME)
            thrift.economise(model, 0.7)
        output = model(input_ids=ids, attention_mask=mask, labels=labels, fused_lm_head=True)
        output.log_probs.mean().backward()
        written = model.generate(ids[:, :280], attention_mask=mask[:, :280], max_new_tokens=6, do_sample=False)
        fields = [output[name] for name in ("log_probs", "entropy", "is_top1", "label_mask")]
        return [*fields, written, *(each.grad for each in model.parameters())]

    torch.testing.assert_close(measured(True), measured(False), atol=1e-4, rtol=1e-3, check_dtype=False)


def test_the_decoder_says_what_generate_says_in_fewer_passes(tiny, monkeypatch):
    decoder, passes = Decoder(tiny), []
    decoder._model.register_forward_hook(lambda *_: passes.append(1))
    chat = [{"role": "system", "content": "Answer."}, {"role": "user", "content": "Which aisle?"}]
    longer = [*chat, {"role": "assistant", "content": "A"}, {"role": "user", "content": "And the row?"}]
    requests = [{"messages": each, "max_tokens": 30} for each in (chat, longer, chat, chat, chat[1:], longer)]
    quick, quick_passes = list(map(decoder.complete, requests)), len(passes)
    monkeypatch.setattr(weights, "is_plain", lambda model: False)
    assert quick == list(map(decoder.complete, requests))
    assert quick_passes < 0.7 * (len(passes) - quick_passes)
    assert decoder.complete(requests[0] | {"temperature": 2.0}) != quick[0]
    with pytest.raises(ContextOverflow):
        decoder.complete({"messages": [{"role": "user", "content": "a b " * 3000}]})
