"""One look for all figures: legible in print, and never relying on colour alone."""

import io
import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from awe_spec.core.units import shots_text
from awe_spec.reports.study import Study

RC: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "text.parse_math": False,  # a $ in a name is just a $
    "pdf.fonttype": 42,
    "svg.hashsalt": "awe-spec",
}
# From Okabe and Ito's and Paul Tol's palettes for colour-blind readers.
_FIXED = {
    "zero-shot": "#000000", "awe-ft": "#D55E00", "awe-lp": "#0072B2", "ft": "#E69F00", "lp": "#56B4E9",
    "wise-ft-oracle": "#882255", "wise-lp-oracle": "#332288", "coop": "#009E73", "prograd": "#999933",
    "clip-adapter": "#CC79A7", "tip-adapter": "#888888", "tip-adapter-f": "#117733",
    "calibrated-lp": "#CC6677", "calibrated-ft": "#661100",
}  # fmt: skip
_SPARE = ("#44AA99", "#AA4499", "#997700", "#6699CC", "#555555", "#EE8866", "#225555")
_MARKERS = "xosD^vP<>Xph*"
_ORACLE = {"linestyle": "--", "markerfacecolor": "none", "markersize": 7, "zorder": 1.8}
_LEGEND_INCHES_A_LINE = 0.19
BAND = "_band of "
"""With a method's name after it, the label of the shading around that method's line."""
_NO_DATES: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


def line_style(study: Study, method: str) -> dict[str, Any]:
    """Methods without shots are dotted. Oracles are dashed, and lie under the lines that they often meet."""
    others = [name for name in study.methods if name not in _FIXED]
    colour = _FIXED.get(method) or _SPARE[others.index(method) % len(_SPARE)]
    if not study.uses_shots(method):
        return {"color": colour, "linestyle": ":", "label": method}
    marker = _MARKERS[study.methods.index(method) % len(_MARKERS)]
    hollow = _ORACLE if study.is_oracle(method) else {}
    return {"color": colour, "marker": marker, "label": method} | hollow


def shots_style(shots: Sequence[int], k: int) -> dict[str, Any]:
    """For figures with a line for each number of shots."""
    place = shots.index(k)
    return {
        "color": colormaps["viridis"](0.85 * place / max(1, len(shots) - 1)),
        "marker": "osD^vP<>"[place % 8],
        "markersize": 3,
        "label": shots_text(k),
    }


def panels(
    titles: Sequence[str], caption: str, across: int = 4, subjects: Sequence[str] = ()
) -> tuple[Figure, list[Axes]]:
    """`subjects` says which dataset each panel is about, so that the page can show only one's."""
    columns = min(len(titles), across)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(max(3.0 * columns, 3.8), 2.6 * rows + 0.4), layout="constrained")
    figure.suptitle(caption, fontsize=9)
    return figure, [
        figure.add_subplot(rows, columns, index, title=title, label=about)
        for index, (title, about) in enumerate(zip_longest(titles, subjects, fillvalue=""), 1)
    ]


def shots_axis(axes: Axes, shots: Sequence[int]) -> None:
    axes.set_xscale("log", base=2)
    axes.set_xticks(shots, map(str, shots))
    axes.minorticks_off()
    axes.set_xlabel("Shots per class")


def labelled_lines(figure: Figure) -> dict[str, Line2D]:
    """One line for each entry of the legend."""
    return {
        str(line.get_label()): line
        for axes in figure.axes
        for line in axes.get_lines()
        if not str(line.get_label()).startswith("_child")
    }


def with_legend(figure: Figure) -> Figure:
    """The figure grows to make room for the legend."""
    lines = labelled_lines(figure)
    figure.set_figheight(max(figure.get_figheight(), _LEGEND_INCHES_A_LINE * len(lines) + 0.6))
    legend = figure.legend(
        list(lines.values()), list(lines), loc="outside right center", frameon=False, handlelength=2.8
    )
    figure.set_figwidth(figure.get_figwidth() + max(1.5, legend.get_window_extent().width / figure.dpi))
    return figure


def lay_out(figure: Figure) -> None:
    """Fix the layout, or each format that is saved would shift it a little."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)  # with "none", each format would still be drawn twice


def render(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=suffix, dpi=170, metadata=_NO_DATES[suffix])
    return content.getvalue()
