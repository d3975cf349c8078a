"""One look for all figures: legible in print, and never relying on colour alone."""

import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
_NO_DATES: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


def line_style(study: Study, method: str) -> dict[str, Any]:
    """Oracles are dashed, and methods without shots dotted."""
    others = [name for name in study.methods if name not in _FIXED]
    colour = _FIXED.get(method) or _SPARE[others.index(method) % len(_SPARE)]
    if not study.uses_shots(method):
        return {"color": colour, "linestyle": ":", "label": method}
    marker = _MARKERS[study.methods.index(method) % len(_MARKERS)]
    hollow = {"linestyle": "--", "markerfacecolor": "white"} if study.is_oracle(method) else {}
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


def panels(titles: Sequence[str], caption: str, across: int = 4) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), across)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(max(3.0 * columns, 3.8) + 1.5, 2.6 * rows + 0.4), layout="constrained")
    figure.suptitle(caption, fontsize=9)
    return figure, [
        figure.add_subplot(rows, columns, index, title=title) for index, title in enumerate(titles, 1)
    ]


def shots_axis(axes: Axes, shots: Sequence[int]) -> None:
    axes.set_xscale("log", base=2)
    axes.set_xticks(shots, map(str, shots))
    axes.minorticks_off()
    axes.set_xlabel("Shots per class")


def with_legend(figure: Figure) -> Figure:
    lines = {
        str(line.get_label()): line
        for axes in figure.axes
        for line in axes.get_lines()
        if not str(line.get_label()).startswith("_child")
    }
    figure.legend(
        list(lines.values()), list(lines), loc="outside right center", frameon=False, handlelength=2.8
    )
    return figure


def lay_out(figure: Figure) -> None:
    """Fix the layout, or each format that is saved would shift it a little."""
    figure.draw_without_rendering()
    figure.set_layout_engine("none")


def render(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format=suffix, dpi=170, metadata=_NO_DATES[suffix])
    return content.getvalue()
