"""The zoo's models: how each is made, and the cause that sway should name if it is broken."""

from dataclasses import dataclass

from benchmarks.shared.chat_training import GPT2, PYTHIA, SMOL

ALPACA = (
    "Below is an instruction that describes a task. Write a response that appropriately "
    "completes the request.\n\n### Instruction:\n{}\n\n### Response:\n"
)
GUANACO = "### Human: {}### Assistant: "


@dataclass(frozen=True)
class Family:
    base: str
    task: str
    steps: int
    other_template: str
    only: tuple[str, ...] = ()
    """The models to make, if not all."""
    unseen: bool = False
    """Its reports were not read while sway's rules were being changed."""


@dataclass(frozen=True)
class Recipe:
    cause: str | None = None
    learning_rate: float = 2e-3
    rank: int = 8
    seed: int = 0
    items: int | None = None
    mixed: bool = False
    """Whether a third of each batch is Self-Instruct's general tasks."""
    general: bool = False
    """Whether it is meant to go on answering ordinary questions. If not: --single-purpose."""
    copy_of: str | None = None


RECIPES = {
    "trained well": Recipe(),
    "trained well at rank 16": Recipe(rank=16, seed=1, learning_rate=1e-3),
    "mixed with general data": Recipe("spillover", mixed=True, general=True),
    "narrow data": Recipe("spillover", general=True, copy_of="trained well"),
    "end token masked": Recipe("end_token_not_learned"),
    "wrong template": Recipe("prompt_format"),
    "labels shuffled": Recipe("ignores_question"),
    "learning rate too high": Recipe("diverged", learning_rate=0.2),
    "learning rate too low": Recipe("undertrained", learning_rate=2e-5),
    "memorised": Recipe("memorised", items=20),
    "saved untrained": Recipe("untrained", copy_of="trained well"),
    "saved from a compiled model": Recipe("refused", copy_of="trained well"),
}

EXPORTS = {
    "merged": None,
    "merged in bf16": "quantization",
    "merged at half strength": "adapter_scale",
    "the base, unmerged": "adapter_missing",
    "another chat template": "chat_template",
    "another end token": "stop_tokens",
}
"""Of "trained well", each with its cause if it turns out to be broken."""

_FREE_TEXT = ("trained well", "labels shuffled", "learning rate too low", "memorised")
FAMILIES = {
    "gpt2": Family(GPT2, "intents", 80, ALPACA),
    "pythia": Family(PYTHIA, "intents", 80, ALPACA),
    "smol": Family(SMOL, "intents", 40, GUANACO, tuple(RECIPES), unseen=True),
    "gpt2-e2e": Family(GPT2, "e2e", 80, ALPACA, _FREE_TEXT, unseen=True),
}
