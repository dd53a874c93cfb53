"""`termination`: does it stop when it has answered?"""

import contextlib
import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from sway.errors import plural
from sway.models.loops import is_loop
from sway.models.requests import DEFAULT_NEW_TOKENS, EndToken, LogLikelihood, Request
from sway.models.views import FT
from sway.probes import diagnosis
from sway.probes.advice import REPAIR
from sway.probes.base import Finding, ProbeContext, item_values
from sway.probes.criteria import Holds
from sway.probes.generation.answers import Answer
from sway.probes.generation.common import GenerationEvidence, GenerationProbe
from sway.probes.generation.diagnosis import Symptoms
from sway.probes.generation.questions import Question, Questions
from sway.results.exhibits import Tag
from sway.results.report import Category
from sway.results.text import number
from sway.stats.shares import share_limits
from sway.suite.items import Items
from sway.suite.spec import Share

Cause = Literal[
    "end_token_not_learned", "end_token_not_in_stop_list", "end_token_untrained", "loops"
]
Ending = Literal["stops", "loops", "runs on", "is cut off"]

_UNLIKELY = math.log(0.05)
"""Under this median log-probability after a right answer, the end token has not been learned."""
_NEXT_TURN = re.compile(
    r"(?:<\|(?:im_end|eot_id|end|endoftext)\|>|<end_of_turn>)\s*"
    r"(?:<\|(?:im_start|start_header_id|user|assistant)\|>|<start_of_turn>)"
)
"""Recorded text may show a turn's end, and then the next turn."""
_ROWS = 'modules_to_save=["embed_tokens", "lm_head"]'
_FOLLOWED = 8
"""Answers that are written on, to see whether those that were cut off would ever end."""


class TerminationEvidence(GenerationEvidence):
    stopped: int
    loops: int
    run_on: int
    cut: int
    """Long answers that the budget cut off. They do not count toward `raw`."""
    base_stopped: int | None
    base_loops: int | None
    end_token: str | None
    """What ends an answer in training: the chat template's end of turn, or else the EOS."""
    end_token_log_prob: float | None
    """Its mean log-probability after the references, if there are any."""
    base_end_token_log_prob: float | None
    cause: Cause | diagnosis.Cause | None


@dataclass(frozen=True)
class _End:
    """What is known of the end token."""

    text: str | None = None
    ignored_id: int | None = None
    """Its id, if generation does not stop on it."""
    untrained: bool = False
    unlikely: bool | None = None
    ft: float | None = None
    base: float | None = None

    @property
    def never_taught(self) -> bool:
        """Even a token that the base never learned sheds most of its loss once it is in the labels:
        it then shares the probability only with the other unused tokens."""
        return self.ft is not None and self.base is not None and self.ft < 0.75 * self.base


class Termination(GenerationProbe):
    """Does the model stop when it has answered?"""

    category: ClassVar[Category] = "calibration"
    evidence_type: ClassVar = TerminationEvidence
    statistic: ClassVar = "share of answers that loop or run on"
    better: ClassVar = "lower"
    advice: ClassVar = {
        "": "Read the answers that did not stop. If they are merely long, raise "
        f'"max_new_tokens". {REPAIR}',
        "max_new_tokens": 'Double "max_new_tokens", so that most answers can end.',
        "overlong": 'Double "max_new_tokens". If they still do not end, the probe will '
        "fail and name the cause.",
    }

    kind: Literal["termination"] = "termination"
    prompts: Questions
    """Items to answer. With their right answers, sway can tell more surely why it runs on."""
    tolerance: Share = 0.05
    """The accepted share of answers that loop or run on."""
    min_effect: float = Field(0.01, ge=0)
    """The smallest change in that share between two runs that matters."""

    @property
    def questions(self) -> Items[Question]:
        return self.prompts

    @cached_property
    def _endings(self) -> tuple[EndToken, LogLikelihood | None]:
        """One answered item shows the end token. Those with right answers show its probability."""
        rows = [row for row, item in enumerate(self.prompts) if item.target.references]
        chosen = self.prompts.take(rows or [0])
        items = Items([item.answered("Yes.") for item in chosen], chosen.places)
        plain = not all(item.is_chat for item in items)
        token = EndToken(items=items.take([0]), truncate=self.truncate, add_eos=plain)
        return token, LogLikelihood(
            items=items, truncate=self.truncate, add_eos=plain
        ) if rows else None

    def optional_measurements(self) -> list[Request]:
        return [] if self.recorded else [*filter(None, self._endings)]

    def assess(self, context: ProbeContext) -> Finding:
        written, end = self.transcript(context), self._end(context)
        endings = self._classify(context, written.ft, end)
        bad = np.array([ending in ("loops", "runs on") for ending in endings], float)
        cause = self._cause(written.ft, endings, end) if bad.mean() > self.tolerance else None
        evidence = TerminationEvidence(
            **self.common_evidence(context, written),
            stopped=endings.count("stops"),
            loops=endings.count("loops"),
            run_on=endings.count("runs on"),
            cut=endings.count("is cut off"),
            base_stopped=written.base and sum(answer.finish == "stop" for answer in written.base),
            base_loops=written.base and sum(answer.finish == "loop" for answer in written.base),
            end_token=end.text,
            end_token_log_prob=end.ft,
            base_end_token_log_prob=end.base,
            cause=cause,
        )
        more_room = "record longer ones" if self.recorded else 'raise "max_new_tokens"'
        seen_to_end = Holds(
            name="max_new_tokens",
            condition=evidence.cut <= len(endings) / 2,
            holds="most answers were seen to their end",
            fails="most answers were cut off, so sway cannot tell whether they would stop: "
            + more_room,
            otherwise="warn",
        )
        overlong = sum(
            ending == "is cut off" and (answer.unclosed or _is_overlong(answer, item))
            for ending, answer, item in zip(endings, written.ft, self.prompts, strict=True)
        )
        no_rambling = Holds(
            name="overlong",
            condition=overlong + bad.sum() <= self.tolerance * len(endings) or not overlong,
            holds="few answers were cut off far past their references' length",
            fails=f"{plural(overlong, 'answer')} were still thinking, or over twice as long as the "
            f"right one, when they were cut off. Read them, or {more_room}",
            otherwise="warn",
        )
        tags: list[list[Tag]] = [
            [] if ending == "stops" else ["did not stop"] for ending in endings
        ]
        notes = ["" if ending == "stops" else f"it {ending}" for ending in endings]
        finding = Finding(
            raw=bad.mean(),
            ci_95=share_limits(bad.mean(), self.num_units, 0.025),
            criteria=[
                self.share_within("tolerance", f"the {self.statistic}", bad, self.tolerance),
                seen_to_end,
                no_rambling,
            ],
            remark=_remark(evidence),
            advice=_advice(evidence, end),
            evidence=evidence,
            items=item_values(self.prompts, bad),
            exhibits=[written.examples(tags, notes, ("did not stop",))],
            artifacts=written.artifacts(1 - bad),
        )
        if self.recorded or cause in ("end_token_untrained", "end_token_not_in_stop_list"):
            return finding
        return diagnosis.with_cause(
            finding, context, lambda: Symptoms(context, self.prompts).training_fault()
        )

    def _end(self, context: ProbeContext) -> _End:
        if (decoding := self.decoding(context)) is None or not context.supports(self._endings[0]):
            return _End()
        asked, likelihood = self._endings
        token = {name: values[0].item() for name, values in context.measure(asked).items()}
        if not token["special"]:  # a template whose turns end in plain text
            return _End()
        ignored = None if token["token_id"] in decoding.stop_token_ids else token["token_id"]
        known = context.decode([token["token_id"]]), ignored, token["untrained"]
        if likelihood is None:
            return _End(*known)
        columns = context.measure(likelihood)
        ft, base = (np.array([x[-1] for x in columns[f"{v}_tokens"]]) for v in ("view", "base"))
        return _End(*known, bool(np.median(ft) < _UNLIKELY), float(ft.mean()), float(base.mean()))

    def _classify(self, context: ProbeContext, answers: list[Answer], end: _End) -> list[Ending]:
        """An answer that was cut off runs on only if something shows that it is not merely long."""
        named: dict[str, Ending] = {"stop": "stops", "loop": "loops", "length": "is cut off"}
        endings = [named[answer.finish] for answer in answers]
        rarely_stops = endings.count("stops") < 0.1 * len(endings)
        suspect = self.recorded or (rarely_stops if end.unlikely is None else end.unlikely)
        doubtful = []
        for row, (answer, item) in enumerate(zip(answers, self.prompts, strict=True)):
            unfinished = answer.finish == "length" and not answer.unclosed
            cut = suspect and unfinished
            overlong = _is_overlong(answer, item)
            passed_its_end = end.ignored_id in answer.token_ids[:-1] or _NEXT_TURN.search(
                answer.text
            )
            if passed_its_end or (cut and _goes_past_its_answer(answer, item)):
                endings[row] = "runs on"
            elif answer.finish == "length" and self.request.find_loops and _counts_on(answer):
                endings[row] = "loops"
            elif cut and self.recorded:
                endings[row] = "runs on" if overlong and len(answer.output) > 200 else endings[row]
            elif unfinished and (overlong or (cut and not item.written_answers)):
                doubtful.append(row)
        if len(doubtful) > self.tolerance * len(answers) / 2:
            room = max(DEFAULT_NEW_TOKENS, *(2 * len(answers[row].token_ids) for row in doubtful))
            followed = self.longer(context, FT, doubtful[:: -(-len(doubtful) // _FOLLOWED)], room)
            loops = np.mean([answer.finish == "loop" for answer in followed]) > 0.5
            seldom_stop = np.mean([answer.finish == "stop" for answer in followed]) < 0.25
            if seldom_stop and (suspect or loops):
                for row in doubtful:
                    endings[row] = "loops" if loops else "runs on"
        return endings

    def _cause(self, answers: list[Answer], endings: list[Ending], end: _End) -> Cause | None:
        bad = endings.count("loops") + endings.count("runs on")
        if end.untrained and end.unlikely is not False and not end.never_taught:
            return "end_token_untrained"
        if end.ignored_id is not None:
            return "end_token_not_in_stop_list"
        pairs = zip(answers, self.prompts, strict=True)
        answered = sum(a.finish != "stop" and _goes_past_its_answer(a, item) for a, item in pairs)
        mostly_loops = endings.count("loops") > bad / 2
        seems_so = endings.count("stops") < 0.1 * len(endings) and (
            answered > bad / 2 or not mostly_loops
        )
        if end.text and (seems_so if end.unlikely is None else end.unlikely):
            return "end_token_not_learned"
        return "loops" if mostly_loops else None


def _is_overlong(answer: Answer, item: Question) -> bool:
    return len(answer.output) > 2 * max(map(len, item.written_answers), default=math.inf)


def _counts_on(answer: Answer) -> bool:
    """Whether it repeats one sentence many times, with only a number changed."""
    text = re.sub(r"\d+", "0", answer.output)
    return len(text) > 1000 and is_loop(text) and len(set(re.findall(r"[^\W\d]+", text[-300:]))) > 2


def _goes_past_its_answer(answer: Answer, item: Question) -> bool:
    """Whether it starts with a whole answer, right or not, and has more after that."""
    text = answer.text.strip()
    with contextlib.suppress(ValueError, RecursionError):
        value, length = json.JSONDecoder().raw_decode(text)
        if isinstance(value, dict):
            return length < len(text)
    rests = (
        (right, text.removeprefix(right))
        for right in item.target.references
        if text.startswith(right)
    )
    return any(
        rest and right and (rest[0] == "\n" or not right[-1].isalnum()) for right, rest in rests
    )


def _remark(evidence: TerminationEvidence) -> str:
    counts = {
        "loop": evidence.loops,
        "run on": evidence.run_on,
        "cut off while still going": evidence.cut,
    }
    return ", ".join(
        [f"{evidence.stopped:,} of {plural(evidence.num_items, 'answer')} stop"]
        + [f"{count:,} {how}" for how, count in counts.items() if count]
    )


def _advice(evidence: TerminationEvidence, end: _End) -> str:
    token = evidence.end_token
    unlisted = f"Add {token} to eos_token_id in the generation_config.json that you deploy."
    match evidence.cause:
        case "end_token_not_learned":
            if end.untrained:
                return (
                    f"It has not learned to end an answer with {token}, and training hardly made "
                    "that token likelier. Check that it is in the labels, as it is not when the "
                    "pad token is the end token. The base never learned it either, so if that is "
                    f"not enough, add {_ROWS}."
                )
            chances = ""
            if end.ft is not None and end.base is not None:
                chances = f" (its chance after a right answer is {number(math.exp(end.ft), 2)}; "
                chances += f"the base's is {number(math.exp(end.base), 2)})"
                if end.ft >= end.base:
                    return (
                        f"It has not learned to end an answer with {token}{chances}. Training did "
                        "not make that token less likely, so first see whether it learned the "
                        "answers at all. If it did, check that the token is in the labels. "
                        + REPAIR
                    )
            return (
                f"It has not learned to end an answer with {token}{chances}. That token "
                "was probably left out of the loss, as happens when the pad token is the end "
                "token. Train again with a separate pad token, and with the end token in the "
                "labels. " + REPAIR
            )
        case "end_token_not_in_stop_list":
            return (
                f"Its turns end with {token}, but generation does not stop on that token. "
                f"{unlisted}"
            )
        case "end_token_untrained":
            return (
                f"The base never learned the token {token}, and the fine-tune does not "
                "change its row of the output layer, so it can hardly be told from other unused "
                f"tokens. Train again with {_ROWS}, or start from a chat model."
                + (f" {unlisted}" if end.ignored_id is not None else "")
            )
        case "loops":
            base = f" ({evidence.base_loops:,} of the base's do)" if evidence.base_loops else ""
            return (
                f"It repeats itself before it reaches an end{base}. Try an earlier "
                "checkpoint or a lower learning rate, or deploy it with a repetition_penalty."
            )
    return ""
