"""Text adapters on bases that also read images."""

import peft
import pytest
import torch
import transformers

from sway import InputError
from sway.models.views import BASE, FT

from helpers import harness, tiny

IDS = [0, 17, 300, 45, 99, 260]
TEXT = {
    "vocab_size": tiny.VOCAB, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "initializer_range": 0.2,
    "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1,
}  # fmt: skip
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 28, "patch_size": 14}  # fmt: skip
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 8,
    "linear_value_head_dim": 8, "linear_num_key_heads": 2, "linear_num_value_heads": 2, "head_dim": 32,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]},
}  # fmt: skip
FAMILIES = {
    "gemma3": {"text_config": TEXT, "vision_config": VISION, "mm_tokens_per_image": 4},
    "mistral3": {"text_config": TEXT | {"model_type": "mistral"}, "vision_config": VISION | {"model_type": "pixtral", "head_dim": 8}},
    "qwen3_5": {"text_config": TEXT | LINEAR, "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}},
}  # fmt: skip
WHOLE, TEXT_ONLY = transformers.AutoModelForImageTextToText, transformers.AutoModelForCausalLM


def save(folder, family, auto):
    """A base, and beside it an adapter on its language model. Returns a pristine and a tuned one."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **FAMILIES[family])
    WHOLE.from_config(config).save_pretrained(folder / "base")
    tiny.tokenizer().save_pretrained(folder / "base")
    lora = tiny.lora(target_modules=r"(?!.*vis).*mlp\.(up|down)_proj", init_lora_weights=False)
    tuned = peft.get_peft_model(auto.from_pretrained(folder / "base"), lora)
    tuned.save_pretrained(folder / "adapter")
    return auto.from_pretrained(folder / "base").eval(), tuned.eval()


@pytest.mark.parametrize(
    ("family", "auto"), [*((family, WHOLE) for family in FAMILIES), ("qwen3_5", TEXT_ONLY)]
)
def test_views_match_peft(tmp_path, family, auto):
    references, model = save(tmp_path, family, auto), harness.open_model(tmp_path / "adapter")
    for view, reference in zip((BASE, FT), references, strict=True):
        found = harness.view_logits(model, view, IDS)
        torch.testing.assert_close(found, tiny.logits(reference, IDS), atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_missing_layer_is_named_as_that(tmp_path, family):
    save(tmp_path, family, WHOLE)
    tiny.rewrite(
        tmp_path / "adapter", lambda ts: {n: t for n, t in ts.items() if ".1.mlp" not in n}
    )
    with pytest.raises(InputError, match=r"4 of the 8 tensors .*layers\.1\.mlp"):
        harness.open_model(tmp_path / "adapter")
