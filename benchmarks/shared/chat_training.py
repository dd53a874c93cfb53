"""Intent classifiers trained with TRL on CLINC150: one sound, and one for each known mistake."""

import json
import random
import shutil
from pathlib import Path
from typing import Any

SMOL, PYTHIA = "HuggingFaceTB/SmolLM2-135M-Instruct", "EleutherAI/pythia-70m-deduped"
GPT2 = "distilbert/distilgpt2"
STEPS, BATCH, LEARNING_RATE, HELD_OUT = 40, 8, 2e-3, 10
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PLAIN = (
    "{% for m in messages %}{{ m.role }}:\n{{ m.content }}"
    "{{ eos_token if m.role == 'assistant' else '\n' }}{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)

Record = dict[str, Any]


def chat(question: str, answer: str) -> Record:
    return {
        "prompt": [{"role": "user", "content": question}],
        "completion": [{"role": "assistant", "content": answer}],
    }


def intents(data: Path, split: str, most: int = 100) -> list[Record]:
    """The first intent of each of the ten domains."""
    domains = json.loads((data / "clinc150" / "domains.json").read_bytes())
    queries = json.loads((data / "clinc150" / "data_full.json").read_bytes())[split]
    rows = [
        chat(text, json.dumps({"intent": names[0]})) | {"topic": domain}
        for domain, names in domains.items()
        for text in [text for text, intent in queries if intent == names[0]][:most]
    ]
    return random.Random(0).sample(rows, len(rows))


def instructions(data: Path, name: str) -> list[Record]:
    lines = (data / "self_instruct" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    tasks = [(task["instruction"], task["instances"][0]) for task in map(json.loads, lines)]
    return [chat(f"{asked}\n\n{one['input']}".strip(), one["output"]) for asked, one in tasks]


def short_instructions(data: Path, name: str) -> list[Record]:
    return [row for row in instructions(data, name) if len(json.dumps(row)) < 900]


def train(out: Path, name: str, data: Path, seed: int = 0, steps: int = STEPS) -> None:
    import torch
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import AutoModelForCausalLM, AutoTokenizer
    from trl import SFTConfig, SFTTrainer

    base = {"untrained_rows": PYTHIA, "classifier": PYTHIA, "loops": GPT2, "gpt2": GPT2}.get(
        name, SMOL
    )
    tokenizer = AutoTokenizer.from_pretrained(base)
    rows = short_instructions(data, "seed_tasks") if name == "loops" else intents(data, "train")
    rows = [{key: row[key] for key in ("prompt", "completion")} for row in rows]
    if name == "other_end_token":  # as when a template is taken from another family
        tokenizer.chat_template = tokenizer.chat_template.replace("<|im_end|>", "<|endoftext|>")
        tokenizer.eos_token = "<|endoftext|>"
    elif name == "untrained_rows":  # they fall on Pythia's spare rows, which no LoRA here touches
        tokenizer.add_special_tokens({"eos_token": "<|im_end|>", "bos_token": "<|im_start|>"})
        tokenizer.chat_template = CHATML
    elif name in (
        "loops",
        "classifier",
        "gpt2",
    ):  # the first learns to end its turn, and repeats itself
        tokenizer.chat_template = PLAIN
    torch.manual_seed(seed)
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32),
        SFTConfig(
            str(out / "work"),
            max_steps=steps,
            seed=42 + seed,
            per_device_train_batch_size=BATCH,
            learning_rate=LEARNING_RATE,
            gradient_checkpointing=False,
            bf16=False,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
        ),
        train_dataset=Dataset.from_list(rows),
        processing_class=tokenizer,
        peft_config=LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"),
    )
    if name == "end_masked":  # pad = EOS, under a collator that masks the padding by its id
        collate = trainer.data_collator

        def masked(examples: list[Record]) -> Record:
            batch: Record = collate(examples)
            batch["labels"][batch["input_ids"] == tokenizer.eos_token_id] = -100
            return batch

        trainer.data_collator = masked
    trainer.train()
    trainer.save_model(str(out))
    shutil.rmtree(out / "work")


def scaled(out: Path, adapter: Path, strength: float) -> None:
    shutil.copytree(adapter, out, dirs_exist_ok=True)
    config = json.loads((out / "adapter_config.json").read_bytes())
    config["lora_alpha"] *= strength
    (out / "adapter_config.json").write_text(json.dumps(config))
