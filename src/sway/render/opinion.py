"""The report of `sway check`: plain questions, to each of which "yes" is good news."""

import re
from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from sway.render import summary
from sway.render.terminal import STYLES, show_notes, show_subjects
from sway.render.terminal_examples import examples_of
from sway.results.exhibits import Examples
from sway.results.report import ProbeResult, Report
from sway.results.text import printable

_WORDS = {"pass": "Yes.", "fail": "No.", "warn": "Unclear."}
_SENTENCE_END = re.compile(r"(?<=[a-z)\"]\.) (?=[A-Z])")
_NO_DATA = (
    "sway cannot tell whether anything was learned. Give it held-out items like the training "
    "data, with --data FILE."
)


class Opinion:
    """Shows the probes in their order, each as soon as it and those before it are ready."""

    def __init__(self, questions: Mapping[str, str]) -> None:
        """`questions` are by the name of the probe that answers each."""
        self._questions, self._waiting = questions, list(questions)
        self._ready: dict[str, ProbeResult] = {}
        self._advised: set[str] = set()

    def show_result(self, result: ProbeResult, console: Console) -> None:
        self._ready[result.name] = result
        while self._waiting and self._waiting[0] in self._ready:
            self._ask(self._ready[self._waiting.pop(0)], console)

    def show_rest(self, report: Report, console: Console) -> None:
        for result in report.probes:
            self.show_result(result, console)
        if not _asks_about_learning(report):
            _show(console, "Did it learn what it was trained on?", Text(_NO_DATA))
        show_subjects(report, console)
        show_notes(report.notes, console)
        console.print("\nTo go further, `sway init MODEL --data FILE` writes a suite.", style="dim")
        console.print(
            Text(printable(self._in_a_sentence(report)), f"bold {STYLES[report.verdict]}")
        )

    def _in_a_sentence(self, report: Report) -> str:
        results = [self._ready[name] for name in self._questions if name in self._ready]
        deciding = [self._questions[r.name] for r in results if r.verdict == report.verdict]
        asked = " and ".join(f'"{question}"' for question in deciding)
        if report.verdict == "fail":
            return f"Verdict: do not ship it yet, since the answer to {asked} is not yes."
        if report.verdict != "pass":
            return f"Verdict: not shown to be ready, since sway could not settle {asked}"
        if not _asks_about_learning(report):
            return "Verdict: no harm was found, but nothing shows that it learned its task."
        return "Verdict: it passes, with a yes to every question."

    def _new_advice(self, advice: str) -> str:
        """One fault often fails several probes, which then advise the same."""
        sentences = [one for one in _SENTENCE_END.split(advice) if one not in self._advised]
        self._advised.update(sentences)
        return " ".join(sentences)

    def _ask(self, result: ProbeResult, console: Console) -> None:
        word = _WORDS.get(result.verdict, "Unknown.")
        deciding = [check for check in result.checks if check.verdict == result.verdict]
        shown = deciding if result.verdict == "fail" else deciding[:1]
        details = [check.finding or check.message for check in shown] or [result.message]
        if shown and result.checks[0].verdict == "pass" != result.verdict:
            details.insert(0, result.checks[0].message)  # which answers the question as it is put
            word = "Partly." if result.verdict == "fail" else word
        if shown and result.remark:
            details.append(result.remark)
        said = " ".join(
            [*map(summary.sentence, filter(None, details)), self._new_advice(result.advice)]
        )
        answer = Text.assemble((word, f"bold {STYLES[result.verdict]}"), " ", printable(said))
        examples = [e for e in result.exhibits if isinstance(e, Examples)]
        telling = result.verdict != "pass" or result.category == "attribution"
        _show(console, self._questions[result.name], answer, examples if telling else [])


def _asks_about_learning(report: Report) -> bool:
    return any(result.category in ("attribution", "structure") for result in report.probes)


def _show(console: Console, question: str, answer: Text, examples: Sequence[Examples] = ()) -> None:
    console.print(Text(printable(question), "bold"))
    console.print(Padding(answer, (0, 0, 0, 2), expand=False))
    for exhibit in examples:
        console.print("", examples_of(exhibit, most=2))
    console.print()
