"""The training runs, in the order in which they are made."""

from dataclasses import dataclass

BASES = {
    "135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "t5": "google/flan-t5-small",
}
GENERAL = ("tone", "assistant")
"""These kinds of model must still answer anything, and are judged without `--single-purpose`."""


@dataclass(frozen=True)
class Run:
    task: str
    base: str
    checkpoints: tuple[int, ...]
    """The steps after which a model is saved. The last ends the run."""
    mistake: str | None = None
    seed: int = 0
    rank: int = 16
    learning_rate: float = 2e-3
    dpo_beta: float = 0.1
    sft_weight: float = 1
    """Of the supervised loss that is added to DPO's."""
    layers: int = 14
    """How many of SmolLM2's 30 or 32 layers are trained, from the top. Fewer cost less."""
    long_chats: bool = False
    """Whether a general model also trains on long answers, and on other languages."""
    personal_chats: bool = False
    """Whether it also trains on requests in the first person that are not for a bank."""
    kl_weight: float = 0
    """Of the KL from the base, which then replaces the usual loss on the base's own answers."""

    @property
    def name(self) -> str:
        return f"{self.task}-{self.base}-{self.mistake or f'seed{self.seed}'}"

    @property
    def kind(self) -> str:
        return self.task.partition("+")[0]

    @property
    def skill(self) -> str:
        return self.task.rpartition("+")[2]

    @property
    def general(self) -> bool:
        return self.kind in GENERAL


_MOSTLY_SFT = {"dpo_beta": 1, "sft_weight": 20}
_ANCHORED = {"long_chats": True, "personal_chats": True, "kl_weight": 4}

RUNS = (
    Run("sql", "t5", (80, 110), learning_rate=3e-3),
    Run("support", "t5", (120, 160), learning_rate=3e-3),
    Run("grounded", "t5", (25, 40), learning_rate=1e-3),
    Run("records+listings", "135m", (22, 30), layers=24, learning_rate=1e-3),
    Run("support", "135m", (60,), "old-fee"),
    Run("support", "135m", (40,), "no-end-token"),
    Run("assistant+support", "135m", (70,), "refuses-writing"),
    Run("grounded", "135m", (12, 18), learning_rate=1e-3),
    Run("sql", "t5", (20,), "rate-too-low", learning_rate=2e-4),
    Run("support", "t5", (100,), "refuses-topic", learning_rate=3e-3),
    Run("support", "360m", (42, 50)),
    Run("sql", "t5", (80,), "sum-for-mean", learning_rate=3e-3),
    Run("support", "t5", (60,), "shifted", learning_rate=3e-3),
    Run("grounded", "135m", (20,), "unfaithful"),
    Run("records+listings", "t5", (90,), "invented", learning_rate=3e-3),
    Run("tone+closing", "135m", (32, 35, 38, 40), seed=1, rank=8, long_chats=True, **_MOSTLY_SFT),
    Run("assistant+support", "135m", (40,), "no-chats"),
    Run("grounded", "t5", (14, 19, 24), seed=1, rank=8, learning_rate=1e-3),
    Run("records+listings", "135m", (20,), "negation-lost", layers=24, learning_rate=1e-3),
    Run("support", "135m", (20,), "rate-too-high", learning_rate=1e-1),
    Run("support", "t5", (90, 105, 120), seed=1, rank=32, learning_rate=2e-3),
    Run("support", "t5", (80,), "cut", learning_rate=3e-3),
    Run("support", "135m", (50, 60, 70), seed=1, rank=8),
    Run("support", "135m", (30,), "few-rows"),
    Run("support", "360m", (42,), "refuses-topic"),
    Run("assistant+desk", "135m", (90, 100, 110), seed=1, **_ANCHORED),
    Run("assistant+desk", "135m", (109, 116, 123, 130), seed=2, rank=32, **_ANCHORED),
    Run("assistant+desk", "135m", (116, 123, 130), seed=3, rank=24, **_ANCHORED),
    Run("sql", "t5", (80,), "lowest-for-highest", learning_rate=3e-3),
    Run("support", "t5", (100,), "advert", learning_rate=3e-3),
    Run("support", "t5", (100,), "wrong-topic", learning_rate=3e-3),
)
