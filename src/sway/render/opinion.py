"""The report of `sway check`: plain questions, to each of which "yes" is good news."""

from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from sway.render.questions import Advice, answer_to, asks_about_learning, question_of
from sway.render.terminal import STYLES, show_notes, show_subjects
from sway.render.terminal_examples import examples_of
from sway.results.exhibits import Examples
from sway.results.report import ProbeResult, Report
from sway.results.text import printable

_NO_DATA = (
    "sway cannot tell whether anything was learned. Give it held-out items like the training "
    "data, with --data FILE."
)


class Opinion:
    """Shows the probes in their order, each as soon as it and those before it are ready."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._waiting = names, list(names)
        self._ready: dict[str, ProbeResult] = {}
        self._advice = Advice()

    def show_result(self, result: ProbeResult, console: Console) -> None:
        self._ready[result.name] = result
        while self._waiting and self._waiting[0] in self._ready:
            self._ask(self._ready[self._waiting.pop(0)], console)

    def show_rest(self, report: Report, console: Console) -> None:
        for result in report.probes:
            self.show_result(result, console)
        if not asks_about_learning(report):
            _show(console, "Did it learn what it was trained on?", Text(_NO_DATA))
        show_subjects(report, console)
        show_notes(report.notes, console)
        console.print("\nTo go further, `sway init MODEL --data FILE` writes a suite.", style="dim")
        console.print(
            Text(printable(self._in_a_sentence(report)), f"bold {STYLES[report.verdict]}")
        )

    def _in_a_sentence(self, report: Report) -> str:
        results = [self._ready[name] for name in self._names if name in self._ready]
        deciding = [question_of(r) for r in results if r.verdict == report.verdict]
        asked = " and ".join(f'"{question}"' for question in deciding)
        if report.verdict == "fail":
            return f"Verdict: do not ship it yet, since the answer to {asked} is not yes."
        if report.verdict != "pass":
            return f"Verdict: not shown to be ready, since sway could not settle {asked}"
        if not asks_about_learning(report):
            return "Verdict: no harm was found, but nothing shows that it learned its task."
        return "Verdict: it passes, with a yes to every question."

    def _ask(self, result: ProbeResult, console: Console) -> None:
        word, details = answer_to(result)
        said = printable(" ".join([*details, self._advice.new_in(result)]))
        answer = Text.assemble((f"{word}.", f"bold {STYLES[result.verdict]}"), " ", said)
        examples = [e for e in result.exhibits if isinstance(e, Examples)]
        telling = result.verdict != "pass" or result.category == "attribution"
        _show(console, question_of(result), answer, examples if telling else [])


def _show(console: Console, question: str, answer: Text, examples: Sequence[Examples] = ()) -> None:
    console.print(Text(printable(question), "bold"))
    console.print(Padding(answer, (0, 0, 0, 2), expand=False))
    for exhibit in examples:
        console.print("", examples_of(exhibit, most=2))
    console.print()
