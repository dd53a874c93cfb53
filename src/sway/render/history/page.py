"""The history as one HTML file."""

import math
from typing import Any

from markupsafe import Markup
from matplotlib.figure import Figure

from sway.render.canvas import GREY, axes, svg
from sway.render.history.model import CAUTION, History, Point, Track
from sway.render.templating import fill

_MARKS = {
    "pass": ("o", "#1a7f37"),
    "fail": ("X", "#cf222e"),
    "warn": ("^", "#9a6700"),
    "skip": ("s", GREY),
    "error": ("D", "#8250df"),
    "absent": ("|", GREY),
}
_MAX_TICKS = 10


def render(history: History) -> str:
    def picture(track: Track) -> Markup:
        return Markup(_track_svg(track, len(history.runs)))

    return fill("history.html.jinja", history=history, caution=CAUTION, picture=picture)


@svg
def _track_svg(track: Track, runs: int) -> Figure:
    """Runs are evenly spaced. No line joins values that are not comparable."""
    figure, plot = axes(2.6, 11)
    line: list[tuple[float, float]] = []
    for point in track.points:
        if point.changes:
            line.append((math.nan, math.nan))
            before = point.run.number - 0.5
            plot.axvline(before, color="#9a6700", ls="--", lw=1, label="not comparable")
        line.append((point.run.number, math.nan if point.raw is None else point.raw))
    plot.plot(*zip(*line, strict=True), color=GREY, lw=1)
    size = 6 if runs < 100 else 3
    for verdict, (marker, colour) in _MARKS.items():
        points = [point for point in track.points if point.verdict == verdict]
        look: dict[str, Any] = {"marker": marker, "color": colour, "ls": "", "ms": size}
        if known := [point for point in points if point.raw is not None]:
            plot.plot(_places(known), [p.raw or 0 for p in known], label=verdict, **look)
        if spans := [(point.run.number, *point.ci_95) for point in known if point.ci_95]:
            places, lows, highs = zip(*spans, strict=True)
            plot.vlines(places, lows, highs, color=colour, alpha=0.6, lw=2)
        if blank := [point for point in points if point.raw is None]:
            look |= {"transform": plot.get_xaxis_transform(), "clip_on": False}
            plot.plot(_places(blank), [0] * len(blank), label=f"{verdict}, no value", **look)
    ticks = track.points[:: -math.ceil(runs / _MAX_TICKS)]
    plot.set_xticks(_places(ticks), [f"{p.run.number}\n{p.run.created_at:%Y-%m-%d}" for p in ticks])
    plot.set_xlim(0.5, runs + 0.5)
    plot.margins(y=0.12)
    plot.grid(axis="y")
    handles, names = plot.get_legend_handles_labels()
    legend = dict(zip(names, handles, strict=True))
    figure.legend(legend.values(), legend.keys(), loc="outside upper left", ncols=len(legend))
    return figure


def _places(points: list[Point]) -> list[int]:
    return [point.run.number for point in points]
