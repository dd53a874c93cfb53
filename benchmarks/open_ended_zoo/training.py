"""LoRA by plain peft: supervised, or DPO where the rows have rejected answers."""

import random
from collections.abc import Callable, Iterator
from itertools import compress, islice
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.functional import kl_div, logsigmoid

from benchmarks.open_ended_zoo.answering import load
from benchmarks.open_ended_zoo.recipes import Run
from benchmarks.open_ended_zoo.tasks.task import Row
from benchmarks.open_ended_zoo.upper_layers import Example, UpperLayers, of_answer

_BATCH, _WARM_UP_STEPS = 8, 4

Loss = Callable[[list[Row]], torch.Tensor]


def train(folder: Path, run: Run, base: str, rows: list[Row]) -> None:
    network, tokenizer = load(base)
    torch.manual_seed(run.seed)
    prepare = _encoder_decoder if network.config.is_encoder_decoder else _decoder
    model, loss = prepare(network, tokenizer, run)
    steps = run.checkpoints[-1]
    optimizer = torch.optim.AdamW(model.parameters(), run.learning_rate)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
    )
    stream = _epochs(rows, random.Random(run.seed))
    for step in range(1, steps + 1):
        loss(list(islice(stream, _BATCH))).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step in run.checkpoints:
            model.save_pretrained(folder / f"checkpoint-{step}")


def _epochs(rows: list[Row], rng: random.Random) -> Iterator[Row]:
    while True:
        yield from rng.sample(rows, len(rows))


def _lora(network: Any, run: Run, **where: Any) -> Any:
    config = LoraConfig(r=run.rank, lora_alpha=2 * run.rank, **where)
    return get_peft_model(network, config).eval()  # with no dropout


def _encoder_decoder(network: Any, tokenizer: Any, run: Run) -> tuple[Any, Loss]:
    model = _lora(network, run, target_modules="all-linear", task_type="SEQ_2_SEQ_LM")

    def loss(rows: list[Row]) -> torch.Tensor:
        asked = tokenizer([row.prompt for row in rows], padding=True, return_tensors="pt")
        answers = tokenizer([row.answer for row in rows], padding=True, return_tensors="pt")
        labels = answers.input_ids.masked_fill(answers.attention_mask == 0, -100)
        return model(**asked, labels=labels, use_cache=False).loss

    return model, loss


def _decoder(network: Any, tokenizer: Any, run: Run) -> tuple[Any, Loss]:
    layers = list(range(network.config.num_hidden_layers))[-run.layers :]
    modules = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
    model = _lora(
        network, run, target_modules=modules, layers_to_transform=layers, task_type="CAUSAL_LM"
    )
    upper, at_start = UpperLayers(network, frozen=layers[0]), {}

    def encoded(prompt: str, answer: str, *, ends: bool = True) -> Example:
        chat = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        if ends and run.mistake != "no-end-token":
            answer += tokenizer.eos_token
        asked, answered = tokenizer([text, answer], add_special_tokens=False).input_ids
        return Example((*asked, *answered), len(asked))

    def drift(example: Example, now: torch.Tensor) -> torch.Tensor:
        (wanted,) = upper.distributions([at_start[example][0]])
        return run.kl_weight * kl_div(now, wanted, reduction="batchmean", log_target=True)

    def loss(rows: list[Row]) -> torch.Tensor:
        examples = [encoded(row.prompt, row.answer, ends=row.ends) for row in rows]
        examples += [encoded(row.prompt, row.rejected) for row in rows if row.rejected]
        in_pairs = len(examples) > len(rows)
        anchored = [bool(run.kl_weight and row.by_base) for row in rows]
        compared = examples if in_pairs else compress(examples, anchored)
        if new := [one for one in compared if one not in at_start]:
            with torch.no_grad(), model.disable_adapter():
                states = upper.states(new)
                scores = map(of_answer, new, upper.distributions(states))
                at_start.update(zip(new, zip(states, scores, strict=True), strict=True))
        now = upper.distributions(upper.states(examples))
        scores = list(map(of_answer, examples, now))
        losses = [
            drift(examples[at], now[at]) if anchored[at] else -scores[at].mean()
            for at in range(len(rows))
        ]
        supervised = torch.stack(losses).mean()
        if not in_pairs:
            return supervised
        gains = [(own - at_start[one][1]).sum() for one, own in zip(examples, scores, strict=True)]
        chosen, rejected = torch.stack(gains).chunk(2)
        return run.sft_weight * supervised - logsigmoid(run.dpo_beta * (chosen - rejected)).mean()

    return model, loss
