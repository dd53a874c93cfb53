"""Memory and time for 2,000 and for 20,000 prompts, on a tiny model with 150,000 tokens.

Ten times the prompts must peak under 1.2 times the memory, in about ten times the time or less.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from process import SWAY, run_cold

VOCABULARY, SIZES = 150_000, (2_000, 20_000)
MAX_MEMORY_RATIO, MAX_TIME_RATIO = 1.2, 11


def make_models(folder: Path) -> None:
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


def main() -> int:
    rng, usage, probe_seconds = random.Random(0), [], []
    with tempfile.TemporaryDirectory() as folder:
        # In a child, since a process's peak memory counts its parent's at the time of the fork.
        subprocess.run([sys.executable, __file__, folder], check=True)
        prompts, report = Path(folder, "prompts.txt"), Path(folder, "report.json")
        for size in SIZES:
            lines = (rng.choices(range(VOCABULARY), k=rng.randint(5, 15)) for _ in range(size))
            prompts.write_text("\n".join(" ".join(f"w{i}" for i in line) for line in lines))
            flags = ["--adapter", f"{folder}/adapter", "--prompts", str(prompts)]
            usage.append(run_cold([SWAY, "probe", "delta_kl", *flags, "--json", str(report)]))
            probe_seconds.append(json.loads(report.read_text())["probes"][0]["duration_s"])
            print(
                f"{size:,} prompts: {usage[-1].peak_gb:.2f} GB, {usage[-1].seconds:.1f} s "
                f"({probe_seconds[-1]:.1f} s in the probe)"
            )
    memory, time = usage[1].peak_gb / usage[0].peak_gb, probe_seconds[1] / probe_seconds[0]
    print(f"memory {memory:.2f} times, time in the probe {time:.1f} times")
    return 0 if memory < MAX_MEMORY_RATIO and time <= MAX_TIME_RATIO else 1


if __name__ == "__main__":
    sys.exit(make_models(Path(sys.argv[1])) if sys.argv[1:] else main())
