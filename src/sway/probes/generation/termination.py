"""`termination`: does it stop when it has answered?"""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from sway.errors import plural
from sway.models.requests import EndToken, LogLikelihood, Request
from sway.models.views import FT
from sway.probes.advice import REPAIR
from sway.probes.base import MOST_UNMEASURED, Finding, ProbeContext, Unmeasured, item_values
from sway.probes.criteria import Holds
from sway.probes.generation.common import GenerationEvidence, GenerationProbe
from sway.probes.generation.endings import (
    FOLLOWED,
    Ending,
    classify,
    goes_past_its_answer,
    is_overlong,
    rarely_stops,
)
from sway.probes.generation.transcript import Transcript
from sway.probes.generation.unmeasured import blank, one_text_for_all, says_nothing
from sway.probes.symptoms import EndTokenFacts, UnendedAnswers, bad_answers
from sway.results.causes import Cause
from sway.results.exhibits import Tag
from sway.results.report import Category, ItemValue
from sway.scorers.reading.answer import Answer
from sway.stats.shares import limits_of_share
from sway.suite.items import Items
from sway.suite.items.questions import Question, Questions
from sway.suite.spec import Share

_UNLIKELY = math.log(0.05)
"""Under this median log-probability after a right answer, the end token has not been learned."""
_LONG_ANSWER = 1024
"""Tokens. Few chat answers are longer."""


class TerminationEvidence(GenerationEvidence):
    stopped: int
    loops: int
    run_on: int
    cut: int
    """Long answers that the budget cut off. They, and blank ones, do not count toward `raw`."""
    cut_items: list[ItemValue] = []
    """Those items, each with a value of 1."""
    base_stopped: int | None
    base_loops: int | None
    end_token: str | None
    """What ends an answer in training: the chat template's end of turn, or else the EOS."""
    end_token_log_prob: float | None
    """Its mean log-probability after the references, if there are any."""
    base_end_token_log_prob: float | None
    cause: Cause | None = None


class Termination(GenerationProbe):
    """Does it stop when it has answered?"""

    category: ClassVar[Category] = "calibration"
    evidence_type: ClassVar = TerminationEvidence
    statistic: ClassVar = "share of answers that loop or run on"
    better: ClassVar = "lower"
    version: ClassVar = 2
    advice: ClassVar = {
        "": "Read the answers that did not stop. If they are merely long, raise "
        f'"max_new_tokens". {REPAIR}',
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

    @property
    def topic_tolerance(self) -> float:
        return self.tolerance

    @cached_property
    def _endings(self) -> tuple[EndToken, LogLikelihood | None]:
        """One answered item shows the end token. Those with right answers show its probability."""
        rows = [row for row, item in enumerate(self.prompts) if item.target.references]
        chosen = self.prompts.take(rows or [0])
        items = Items([item.answered("Yes.") for item in chosen], chosen.places)
        plain = not all(item.is_chat for item in items)
        token = EndToken(items=items.take([0]), truncate=self.truncate, add_eos=plain)
        likelihood = LogLikelihood(items=items, truncate=self.truncate, add_eos=plain)
        return token, likelihood if rows else None

    def optional_measurements(self) -> list[Request]:
        return [*filter(None, self._endings)]

    def assess(self, context: ProbeContext) -> Finding:
        end = self._end(context)
        written, endings = self._seen_to_end(context, self.transcript(context), end)
        unseen = (np.array(endings) == "is cut off") | says_nothing(written)
        bad = np.where(unseen, np.nan, [ending in ("loops", "runs on") for ending in endings])
        seen = ~np.isnan(bad)
        evidence = TerminationEvidence(
            **self.common_evidence(context, written),
            stopped=endings.count("stops"),
            loops=endings.count("loops"),
            run_on=endings.count("runs on"),
            cut=endings.count("is cut off"),
            cut_items=item_values(
                self.prompts, np.where(np.array(endings) == "is cut off", 1, np.nan)
            ),
            base_stopped=_count(written.base, "stop"),
            base_loops=_count(written.base, "loop"),
            end_token=end.text,
            end_token_log_prob=end.ft,
            base_end_token_log_prob=end.base,
        )
        more_room = (
            'raise "max_new_tokens"'
            if evidence.generation
            else "record whole ones, each with its finish reason"
        )
        cut_off = Unmeasured(
            evidence.cut,
            len(endings),
            "the answer was cut off before it could end",
            f"Read those answers. If they are merely long, {more_room}.",
        )
        overlong = sum(
            ending == "is cut off" and (answer.unclosed or is_overlong(answer, item))
            for ending, answer, item in zip(endings, written.ft, self.prompts, strict=True)
        )
        no_rambling = Holds(
            name="overlong",
            condition=overlong + np.nansum(bad) <= self.tolerance * len(endings) or not overlong,
            holds="few answers were cut off far past their references' length",
            fails=f"{plural(overlong, 'answer')} were still thinking, or over twice as long as the "
            f"right one, when they were cut off. Read them, or {more_room}",
            otherwise="warn",
        )
        tags: list[list[Tag]] = [
            [] if ending == "stops" else ["did not stop"] for ending in endings
        ]
        notes = ["" if ending == "stops" else f"it {ending}" for ending in endings]
        shown = Finding(
            raw=None,
            criteria=[],
            unmeasured=[cut_off, blank(written), *one_text_for_all(written)],
            remark=_remark(evidence),
            evidence=evidence,
            items=item_values(self.prompts, bad),
            exhibits=[written.examples(tags, notes, ("did not stop",))],
            artifacts=written.artifacts(1 - bad),
        )
        if not seen.any():
            return shown
        share = bad[seen].mean()
        criteria = [
            self.share_within("tolerance", f"the {self.statistic}", bad, self.tolerance),
            no_rambling,
        ]
        if written.base:
            stopped = np.array([answer.finish == "stop" for answer in written.base], float)
            criteria.append(
                self.no_topic_worse(self.prompts, self.units, 1 - bad, stopped, "answers that stop")
            )
        return replace(
            shown,
            raw=share,
            ci_95=limits_of_share(bad[seen], self.units[seen], 0.025),
            criteria=criteria,
            symptoms=self._symptoms(written, endings, end) if share > self.tolerance else None,
            faults=bad_answers(
                "does not stop", self.prompts, [answer.text for answer in written.ft], bad > 0
            ),
        )

    def _seen_to_end(
        self, context: ProbeContext, written: Transcript, end: EndTokenFacts
    ) -> tuple[Transcript, list[Ending]]:
        """Where sway's own budget cut off too many to judge by, they are written on."""
        endings = self._classify(context, written.ft, end)
        cut = [row for row, ending in enumerate(endings) if ending == "is cut off"]
        if len(cut) <= MOST_UNMEASURED * len(endings):
            return written, endings
        if self.max_new_tokens or not self.can_write_on(context, FT):
            return written, endings
        answers = list(written.ft)
        room = max(_LONG_ANSWER, *(2 * len(answers[row].token_ids) for row in cut))
        first = cut[:: math.ceil(len(cut) / FOLLOWED)]
        for rows in filter(None, (first, sorted(set(cut) - set(first)))):
            longer = self.longer(context, FT, rows, room)
            found = classify(
                longer, self.prompts.take(rows), end, None, find_loops=self.request.find_loops
            )
            for row, answer, ending in zip(rows, longer, found, strict=True):
                answers[row], endings[row] = answer, ending
            if 2 * found.count("is cut off") > len(found):
                break
        return replace(written, ft=answers), endings

    def _end(self, context: ProbeContext) -> EndTokenFacts:
        if (decoding := self.decoding(context)) is None or not context.supports(self._endings[0]):
            return EndTokenFacts()
        asked, likelihood = self._endings
        token = {name: values[0].item() for name, values in context.measure(asked).items()}
        if not token["special"]:  # a template whose turns end in plain text
            return EndTokenFacts()
        ignored = None if token["token_id"] in decoding.stop_token_ids else token["token_id"]
        known = context.decode([token["token_id"]]), ignored, token["untrained"]
        if likelihood is None:
            return EndTokenFacts(*known)
        columns = context.alone().measure(likelihood)
        ft, base = (np.array([x[-1] for x in columns[f"{v}_tokens"]]) for v in ("view", "base"))
        return EndTokenFacts(
            *known, bool(np.median(ft) < _UNLIKELY), float(ft.mean()), float(base.mean())
        )

    def _classify(
        self, context: ProbeContext, answers: list[Answer], end: EndTokenFacts
    ) -> list[Ending]:
        follow = partial(self.longer, context, FT) if self.can_write_on(context, FT) else None
        return classify(
            answers,
            self.prompts,
            end,
            follow,
            negligible=self.tolerance / 2,
            find_loops=self.request.find_loops,
        )

    def _symptoms(
        self, written: Transcript, endings: list[Ending], end: EndTokenFacts
    ) -> UnendedAnswers:
        pairs = zip(written.ft, self.prompts, strict=True)
        return UnendedAnswers(
            self.prompts,
            end,
            rarely_stops=rarely_stops(endings),
            loops=endings.count("loops"),
            run_on=endings.count("runs on"),
            answered_first=sum(a.finish != "stop" and goes_past_its_answer(a, i) for a, i in pairs),
            base_loops=_count(written.base, "loop"),
        )


def _count(answers: list[Answer] | None, finish: str) -> int | None:
    return None if answers is None else sum(answer.finish == finish for answer in answers)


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
