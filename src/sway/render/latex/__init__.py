"""The report as LaTeX macros and table rows, so that a paper quotes no typed number."""

from collections.abc import Callable, Sequence
from decimal import ROUND_DOWN

from sway.render.latex.evidence import Figures
from sway.render.latex.text import Fields, escape, key, math, outward
from sway.results.exhibits import Table
from sway.results.report import ProbeResult, Report, judged
from sway.results.text import cell, number, upper_bound

__all__ = ["escape", "key", "render"]

_PREAMBLE = r"""% Written by sway. \input this file, then quote a number as \sway{PROBE}{FIELD}.
% For a table: \begin{tabular}{llrrrr} \swayheader \hline \swayrows \end{tabular}
% For a list in the evidence: \swaytable{PROBE}{evidence.cells}{layer,step,real_range}
% For several reports, \def\swayprefix{a/} before each \input, and write \sway{a/PROBE}{FIELD}.
\providecommand{\swayprefix}{}
\def\swayset#1#2{\expandafter\gdef\csname sway@\detokenize\expandafter{\swayprefix#1:#2}\endcsname}
\def\swaymissing#1#2{\PackageError{sway}{\detokenize{#1} has no \detokenize{#2} in this report}{}}
\def\sway#1#2{\ifcsname sway@\detokenize{#1:#2}\endcsname
  \csname sway@\detokenize{#1:#2}\expandafter\endcsname\else\swaymissing{#1}{#2}\fi}
\ifdefined\Umathchar\def\swaychar#1#2{#2}\else\def\swaychar#1#2{[U+#1]}\fi
\def\swayheader{Probe & Verdict & Value & 95\% interval & $z$ & $p$ \\}
\def\swayrows{\sway{}{rows}}
\long\def\swayyes#1#2{#1}\long\def\swayno#1#2{#2}
\def\swayif#1#2{\ifcsname sway@\detokenize{#1:#2}\endcsname
  \expandafter\swayyes\else\expandafter\swayno\fi}
\def\swaytable#1#2#3{\swayif{#1}{#2.count}{\swayfrom{0}{#1}{#2}{#3}}{\swaymissing{#1}{#2}}}
\def\swayfrom#1#2#3#4{\swayif{#2}{#3.#1}{\swaycells{#2}{#3.#1}#4,\relax\\
  \expandafter\swayfrom\expandafter{\number\numexpr#1+1\relax}{#2}{#3}{#4}}{}}
\def\swaycells#1#2#3#4,#5\relax{\swayif{#1}{#2.#3#4.null}{--}{\sway{#1}{#2.#3#4}}%
  \ifx\relax#5\relax\expandafter\swayno\else\expandafter\swayyes\fi
  {&\swaycells{#1}{#2}#5\relax}{}}"""


def render(report: Report) -> str:
    results = judged(report.probes)
    rows = "".join(f"%\n  {_row(result)}" for result in results)
    groups = {"": [*_run(report), ("rows", rows)]}
    lines = [_PREAMBLE]
    for result in results:
        name, cut = key(result.name), list[str]()
        groups[name] = [*_fields(result, cut.append), ("row", _row(result))]
        lines += [f"\\PackageInfo{{sway}}{{\\detokenize{{{name}: {text}}}}}%" for text in cut]
    for name, fields in groups.items():
        lines.append("%")
        for field, value in fields:
            # What is null is an error too, even if an earlier \input gave it a value.
            text = f"\\swaymissing{{{name}}}{{{field}}}" if value is None else value
            lines.append(f"\\swayset{{{name}}}{{{field}}}{{{text}}}%")
            if value is None and field.startswith("evidence."):  # a table shows a dash there
                lines.append(f"\\swayset{{{name}}}{{{field}.null}}{{}}%")
    return "\n".join(lines) + "\n"


def _run(report: Report) -> Fields:
    origin = report.provenance
    yield "verdict", report.verdict + (" (incomplete)" if report.incomplete else "")
    yield "score", None if report.score.overall is None else math(f"{report.score.overall:.2f}")
    yield "date", report.created_at.date().isoformat()
    yield "seed", str(origin.seed)
    yield "base", origin.base and escape(origin.base)
    yield "ft", origin.ft and escape(origin.ft)


def _fields(result: ProbeResult, left_out: Callable[[str], None]) -> Fields:
    for name in ("name", "kind", "verdict", "statistic", "message"):
        yield name, escape(getattr(result, name))
    yield from _figures(result).items()
    yield "alpha", math(number(result.alpha, 12))
    null = result.null if result.null and result.null.draws else None
    yield "null.observed", math(number(null.observed)) if null else None
    yield "null.draws", str(len(null.draws)) if null else None
    yield from outward("null.range", (min(null.draws), max(null.draws)) if null else None)
    yield from Figures(left_out).of("evidence", result.evidence)
    tables = (exhibit for exhibit in result.exhibits if isinstance(exhibit, Table))
    for index, table in enumerate(tables):
        yield from _table(f"tables.{index}", table)


def _figures(result: ProbeResult) -> dict[str, str | None]:
    raw, z, p = result.raw, result.z_score, result.p_value
    return {
        "raw": None if raw is None else math(number(raw)),
        **dict(outward("ci_95", result.ci_95)),
        "z_score": None if z is None else math(number(z, 3, ROUND_DOWN)),
        "p_value": None if p is None else math(upper_bound(p, 2)),
    }


def _table(path: str, table: Table) -> Fields:
    def line(cells: Sequence[str | float | None]) -> str:
        texts = (math(cell(c)) if isinstance(c, int | float) else escape(cell(c)) for c in cells)
        return " & ".join(texts) + r" \\"

    yield f"{path}.title", escape(table.title)
    yield f"{path}.header", line(table.columns)
    yield f"{path}.rows", "".join(f"%\n  {line(row)}" for row in table.rows)


def _row(result: ProbeResult) -> str:
    figures = _figures(result)
    cells = [figures[name] or "--" for name in ("raw", "ci_95", "z_score", "p_value")]
    return " & ".join([escape(result.name), result.verdict, *cells]) + r" \\"
