"""Six ways to train a rank-8 LoRA, of which one is right. Each text is a query and its intent."""

import random
from collections.abc import Collection
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.shared.clinc import TARGET, WRONG, Clinc, Query
from benchmarks.shared.steps import MODELS, Steps

BATCH, ANCHOR_WEIGHT = 8, 3.0


@dataclass(frozen=True)
class Recipe:
    domain: str = TARGET
    steps: int = 80
    learning_rate: float = 2e-3
    texts: int = 80 * BATCH
    anchored: bool = False
    """Whether a KL term holds the other domains' predictions to the base's."""
    scrambled: bool = False


RECIPES = {
    "targeted": Recipe(anchored=True),
    "blunt": Recipe(),
    "barely": Recipe(steps=3, learning_rate=1e-4),
    "overtrained": Recipe(steps=120, texts=30),
    "wrong_topic": Recipe(domain=WRONG, anchored=True),
    "scrambled": Recipe(scrambled=True),
}


def scrambled(queries: list[Query]) -> list[Query]:
    """Each query's words in a random order, and the intents dealt out at random."""
    rng = random.Random(0)
    intents = rng.sample([query.intent for query in queries], len(queries))
    words = [query.text.split() for query in queries]
    return [
        query._replace(text=" ".join(rng.sample(own, len(own))), intent=intent)
        for query, own, intent in zip(queries, words, intents, strict=True)
    ]


def train(base: str, recipe: Recipe, clinc: Clinc, out: Path) -> None:
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(base)
    model = get_peft_model(
        AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32),
        LoraConfig(r=8, lora_alpha=16, task_type="CAUSAL_LM"),  # peft's usual attention targets
    )
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, recipe.learning_rate)

    def packed(texts: list[str]) -> dict[str, Any]:
        ids = [torch.tensor(tokenizer(text).input_ids) for text in texts]
        positions = torch.cat([torch.arange(len(own)) for own in ids])[None]
        return {"input_ids": torch.cat(ids)[None], "position_ids": positions, "use_cache": False}

    queries = clinc.queries("train", recipe.domain)[: recipe.texts]
    texts = cycle(
        q.question + q.answer for q in (scrambled(queries) if recipe.scrambled else queries)
    )
    anchors = (query.text for query in clinc.others("train", recipe.domain))
    for _ in range(recipe.steps):
        on = packed(list(islice(texts, BATCH)))
        loss = model(**on, labels=on["input_ids"].masked_fill(on["position_ids"] == 0, -100)).loss
        if recipe.anchored:
            off = packed(list(islice(anchors, BATCH)))
            with torch.no_grad(), model.disable_adapter():
                before = model(**off).logits.log_softmax(-1)
            after = model(**off).logits.log_softmax(-1)
            loss = loss + ANCHOR_WEIGHT * (before.exp() * (before - after)).sum(-1).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(out)


def adapter_of(steps: Steps, model: str, name: str) -> Path | None:
    step = f"trained/{model}/{name}"
    return steps.folder / step / "adapter" if steps.result(step) else None


def train_all(
    steps: Steps, clinc: Clinc, models: Collection[str] = MODELS, names: Collection[str] = RECIPES
) -> None:
    def work(folder: Path, model: str, name: str) -> bool:
        train(MODELS[model], RECIPES[name], clinc, folder / "adapter")
        return True

    for model in models:
        for name in names:
            steps.do(f"trained/{model}/{name}", work, model, name)
