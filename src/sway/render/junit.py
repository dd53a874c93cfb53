"""The report as JUnit XML: one test for each probe, failing where `sway gate` would."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sway.render import summary
from sway.results.report import ProbeResult, Report, judged
from sway.results.text import printable

_TAGS = {"fail": "failure", "warn": "failure", "error": "error", "skip": "skipped"}
_COUNTS = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="sway")
    started = report.created_at.strftime("%Y-%m-%dT%H:%M:%S")
    suite = _add(root, "testsuite", name=report.provenance.suite, timestamp=started)
    properties = _add(suite, "properties")
    for name, value in [("verdict", report.verdict), *summary.origins(report)]:
        _add(properties, "property", name=name, value=value)
    for result in judged(report.probes):
        _case(suite, result)
    if report.incomplete:  # or a stopped run would look like one with a few skips
        stopped = _add(suite, "testcase", classname="sway", name="the run finished", time="0")
        _add(stopped, "error", type="incomplete", message=summary.STOPPED)
    if report.notes:
        _add(suite, "system-out", *report.notes)
    for element in (root, suite):
        for name, path in _COUNTS.items():
            element.set(name, str(len(suite.findall(f"testcase{path}"))))
        element.set("time", f"{report.duration_s:.3f}")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _case(suite: Element, result: ProbeResult) -> None:
    time = f"{result.duration_s:.3f}"
    case = _add(suite, "testcase", classname=f"sway.{result.kind}", name=result.name, time=time)
    lines = [summary.sentence(result.message), *summary.facts(result)]
    lines += [f"{c.verdict}: {c.message}" for c in result.checks if c.message]
    if result.advice:
        lines.append(f"{summary.ADVICE} {result.advice}")
    if result.verdict == "pass":
        _add(case, "system-out", *lines)
    else:
        kind = {} if result.verdict == "skip" else {"type": result.verdict}
        _add(case, _TAGS[result.verdict], *lines, message=result.message, **kind)


def _add(parent: Element, tag: str, /, *lines: str, **attributes: str) -> Element:
    """XML cannot hold most control characters, even escaped, so they are spelled out."""
    child = SubElement(parent, tag, {key: printable(text) for key, text in attributes.items()})
    child.text = "\n".join(map(printable, lines)) or None
    return child
