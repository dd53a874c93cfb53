"""Whether sway's fast results are right, by transformers' and peft's plain forward pass.

In bf16, two right decoders part at their first near tie, so equal texts are too much to ask.
Instead the plain model reads each of sway's answers, and judges every token where it stands.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from peft import PeftModel
from scipy.spatial.distance import jensenshannon
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import TopPLogitsWarper

from benchmarks.generation_speed.tools import Job, Result, Setup, load_plain

_NEAR_TIE = {"fp32": 1e-3, "bf16": 1.0}
"""How far below the top logit rounding can put a greedy token."""
_STRAY_ANSWERS = {"fp32": 0.0, "bf16": 0.01}
"""The share of answers that may still have a token beyond that, since rounding has a long tail."""
_RELATIVE_ERROR = {"fp32": 1e-3, "bf16": 0.02}
"""Of a log-likelihood. lm-eval sums in the model's dtype, and bf16 has under three digits."""
_DIVERGENCE_ERROR = {"fp32": 0.01, "bf16": 0.2}
"""Relative. A mean divergence holds the rounding of two passes, which never cancels."""
_RANK_BIAS = 0.01
"""How far rounding may move the mean rank of sampled tokens from a half."""
_BATCH = 16


class Agreement(NamedTuple):
    agrees: bool
    evidence: str


class Reference:
    def __init__(self, setup: Setup) -> None:
        network, self._tokenizer = load_plain(setup)
        self._model = PeftModel.from_pretrained(network, setup.adapter)
        self._ends = np.atleast_1d(network.generation_config.eos_token_id)
        self._dtype = setup.dtype

    def answers(self, job: Job, ours: Result) -> Agreement:
        written = ours["token_ids"]
        early = sum(
            not (looped or len(ids) == job.budget or (ids and ids[-1] in self._ends))
            for ids, looped in zip(written, ours["looped"], strict=True)
        )
        if early:
            return Agreement(False, f"{early} answers end for no reason")
        prompts = self._tokenizer.apply_chat_template(job.chats, add_generation_prompt=True)
        read = (
            (logits[:-1], torch.tensor(written[index], device=logits.device)[:, None])
            for index, logits in self._logits(prompts.input_ids, written, tuned=job.tuned)
        )
        return _as_sampled(read, job) if job.temperature else self._as_greedy(read)

    def _as_greedy(self, read: Iterator[tuple[Tensor, Tensor]]) -> Agreement:
        gaps = [float((x.amax(-1, keepdim=True) - x.gather(-1, ids)).max()) for x, ids in read]
        right = sum(gap <= _NEAR_TIE[self._dtype] for gap in gaps)
        agrees = len(gaps) - right <= _STRAY_ANSWERS[self._dtype] * len(gaps)
        return Agreement(agrees, f"{right:,} of {len(gaps):,} are greedy in a plain pass")

    def scores(self, pairs: list[tuple[str, str]]) -> Result:
        """Each completion's log-likelihood under both models, for when lm-eval gives none."""
        prompts = self._tokenizer([prompt for prompt, _ in pairs]).input_ids
        wholes = self._tokenizer(["".join(pair) for pair in pairs]).input_ids
        answers = [whole[len(prompt) :] for prompt, whole in zip(prompts, wholes, strict=True)]
        found = {"base": np.zeros(len(pairs)), "view": np.zeros(len(pairs))}
        for side, sums in found.items():
            for index, logits in self._logits(prompts, answers, tuned=side == "view"):
                ids = torch.tensor(answers[index], device=logits.device)
                sums[index] = -cross_entropy(logits[:-1], ids, reduction="sum").item()
        return found

    def divergence(self, prompts: list[str], ours: float) -> Agreement:
        """Against the mean Jensen-Shannon divergence of the token after each prompt."""
        ids, nothing = self._tokenizer(prompts).input_ids, [[] for _ in prompts]
        base, tuned = (
            [x[-1].double().softmax(-1).cpu() for _, x in self._logits(ids, nothing, tuned=tuned)]
            for tuned in (False, True)
        )
        plain = np.mean([jensenshannon(p, q) ** 2 for p, q in zip(base, tuned, strict=True)])
        agrees = bool(abs(ours / plain - 1) <= _DIVERGENCE_ERROR[self._dtype])
        return Agreement(agrees, f"delta_kl is {ours:.4f}, and {plain:.4f} in a plain pass")

    @torch.no_grad()
    def _logits(
        self, prompts: list[list[int]], answers: list[list[int]], *, tuned: bool
    ) -> Iterator[tuple[int, Tensor]]:
        """Shortest first, each row's index and its logits from its prompt's last token on."""
        rows = [prompt + answer for prompt, answer in zip(prompts, answers, strict=True)]
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            inputs = self._tokenizer.pad(
                {"input_ids": [rows[i] for i in batch]}, padding_side="right", return_tensors="pt"
            )
            with nullcontext() if tuned else self._model.disable_adapter():
                logits = self._model(**inputs.to(self._model.device), use_cache=False).logits
            for index, own in zip(batch, logits, strict=True):
                yield index, own[len(prompts[index]) - 1 : len(rows[index])].float()


def _as_sampled(read: Iterator[tuple[Tensor, Tensor]], job: Job) -> Agreement:
    """A token's rank is the chance of drawing a likelier one, plus half that of a tie. Fair draws
    have a mean rank of a half: a colder sampler's is lower, and a hotter or wrong one's higher."""
    parts = []
    for logits, ids in read:
        chances = TopPLogitsWarper(job.top_p)(ids, logits / job.temperature).softmax(-1)
        own = logits.gather(-1, ids)
        parts.append((chances * ((logits > own) + (logits == own) / 2)).sum(-1))
    ranks = torch.cat(parts).double()
    mean, error = float(ranks.mean()), float(ranks.std()) / len(ranks) ** 0.5
    agrees = abs(mean - 0.5) <= _RANK_BIAS + 4 * error
    return Agreement(agrees, f"tokens' mean rank is {mean:.3f} in a plain pass; 0.5 is fair")


def scores(ours: Result, theirs: Result, dtype: str, whose: str) -> Agreement:
    """Each model's scores must be near theirs, and nearer than to those of their other model."""

    def error(own: str, other: str) -> float:
        return float(np.median(np.abs(ours[own] / np.array(theirs[other]) - 1)))

    worst = max(error("base", "base"), error("view", "view"))
    crossed = min(error("base", "view"), error("view", "base"))
    agrees = worst <= _RELATIVE_ERROR[dtype] and worst < crossed
    return Agreement(agrees, f"the median log-likelihood is within {worst:.2%} of {whose}'s")


def accuracy(report: dict[str, Any], checked: list[dict[str, Any]], texts: list[str]) -> Agreement:
    """`check`'s count, against that in answers which the plain pass has read. A near tie or two
    may fall the other way in another batch."""
    said = round(probe(report, "task_accuracy")["raw"] * len(checked))
    wanted = [row["messages"][-1]["content"] for row in checked]
    right = sum(text.strip() == one for one, text in zip(wanted, texts, strict=False))
    evidence = f"it finds {said} right of {len(checked)}; the short answers have {right}"
    return Agreement(abs(said - right) <= 2, evidence)


def probe(report: dict[str, Any], kind: str) -> dict[str, Any]:
    return next(result for result in report["probes"] if result["kind"] == kind)
