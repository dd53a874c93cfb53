"""The report of `sway check`: plain questions, to each of which "yes" is good news."""

from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from sway.render import summary
from sway.render.terminal import STYLES, show_notes, show_subjects
from sway.render.terminal_examples import examples_of
from sway.results.exhibits import Examples
from sway.results.report import ProbeResult, Report
from sway.results.text import printable

_QUESTIONS = {
    "accurate": ("Does it answer better than its base?", "No."),
    "stops": ("Does it stop when it has answered?", "No."),
    "ordinary": ("Does it still answer ordinary questions?", "No."),
    "changed": ("Did it change the model, on {}?", "Not beyond noise."),
    "learned": ("Did it learn what it was trained on?", "No sign of it."),
    "readable": ("Is the label easier to read from it than from its base?", "No."),
    "kept": ("Is general text unharmed?", "No."),
    "shipped": ("Is the export still the same model?", "No."),
}
"""By the probe's name: its question, and the answer if it fails."""
_PARTLY = ("assert_accuracy_gte", "assert_flip_rate_gte", "end_token")
_NO_DATA = (
    "sway cannot tell whether anything was learned. Give it held-out items like the training "
    "data, with --data FILE."
)
_NARROW = (
    "An adapter aimed at one topic can look like this on general text; try --prompts FILE with "
    "prompts on that topic."
)


class Opinion:
    """Shows the probes in their order, each as soon as it and those before it are ready."""

    def __init__(self, names: Sequence[str], prompts: str | None) -> None:
        self._waiting, self._prompts = [name for name in names if name in _QUESTIONS], prompts
        self._ready: dict[str, ProbeResult] = {}

    def show_result(self, result: ProbeResult, console: Console) -> None:
        self._ready[result.name] = result
        while self._waiting and self._waiting[0] in self._ready:
            self._ask(self._ready[self._waiting.pop(0)], console)

    def show_rest(self, report: Report, console: Console) -> None:
        for result in report.probes:
            self.show_result(result, console)
        if not self._ready.keys() & {"learned", "accurate", "readable"}:
            _show(console, _QUESTIONS["learned"][0], Text(_NO_DATA))
        show_subjects(report, console)
        show_notes(report.notes, console)
        console.print(
            "\nTo go further, `sway init ADAPTER --data FILE` writes a suite.", style="dim"
        )

    def _ask(self, result: ProbeResult, console: Console) -> None:
        question, no = _QUESTIONS[result.name]
        word = {"pass": "Yes.", "fail": no, "warn": "Unclear."}.get(result.verdict, "Unknown.")
        failed = [check for check in result.checks if check.verdict == "fail"]
        checks = failed or [c for c in result.checks if c.verdict == result.verdict][:1]
        details = [check.finding or check.message for check in checks] or [result.message]
        if result.name in ("stops", "ordinary") and result.remark:  # which says it more plainly
            details = [result.remark, *details[: result.verdict not in ("pass", "fail")]]
        elif result.name == "shipped":
            details += filter(None, [result.remark])
        else:
            details[0] = "; ".join(filter(None, [details[0], result.remark]))
        partly = len(failed) == 1 and failed[0].name in _PARTLY
        if partly or (result.name == "accurate" and failed and result.checks[0] not in failed):
            details.insert(0, result.checks[0].message)
        word = "Partly." if partly else word
        verdict, advice = result.verdict, self._advice(result)
        accurate = self._ready.get("accurate")
        if (
            (result.name, verdict) == ("changed", "fail")
            and accurate
            and accurate.verdict == "pass"
        ):
            verdict, word, advice = "warn", "Not clearly.", "Its answers improved all the same."
        said = " ".join([*map(summary.sentence, details), advice])
        answer = Text.assemble((word, f"bold {STYLES[verdict]}"), " ", printable(said))
        examples = [e for e in result.exhibits if isinstance(e, Examples)]
        telling = examples if result.verdict != "pass" or result.name == "accurate" else []
        _show(console, question.format(self._prompts or "general text"), answer, telling)

    def _advice(self, result: ProbeResult) -> str:
        if result.name != "changed":
            return result.advice
        if result.verdict == "fail" and result.raw and not self._prompts:
            return _NARROW
        return "That shows change, not improvement." if result.verdict == "pass" else result.advice


def _show(console: Console, question: str, answer: Text, examples: Sequence[Examples] = ()) -> None:
    console.print(Text(printable(question), "bold"))
    console.print(Padding(answer, (0, 0, 0, 2), expand=False))
    for exhibit in examples:
        console.print("", examples_of(exhibit, most=2))
    console.print()
