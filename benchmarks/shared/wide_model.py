"""A tiny model with a vocabulary of 150,000 tokens, and an adapter for it."""

import subprocess
import sys
from pathlib import Path

VOCABULARY = 150_000


def make_in_a_child(folder: str) -> None:
    """A process's peak memory counts its parent's at the time of the fork, so ours stays small."""
    subprocess.run([sys.executable, "-m", __name__, folder], check=True)


def _make(folder: Path) -> None:
    import torch
    from peft import LoraConfig, get_peft_model
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    words = Tokenizer(models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, unk_token="w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder / "base")
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4}
    shape["max_position_embeddings"] = 2**15
    config = LlamaConfig(vocab_size=VOCABULARY, num_hidden_layers=2, initializer_range=0.2, **shape)
    LlamaForCausalLM(config).save_pretrained(folder / "base")
    base = LlamaForCausalLM.from_pretrained(folder / "base")
    get_peft_model(base, LoraConfig(init_lora_weights=False)).save_pretrained(folder / "adapter")


if __name__ == "__main__":
    _make(Path(sys.argv[1]))
