"""Accuracy against what it cost."""

import math
from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from awe_spec.reports.costs import COSTS, mean_cost
from awe_spec.reports.figures.style import line_style, panels, with_legend
from awe_spec.reports.study import Study
from awe_spec.results.timings import Timing


def cost_figure(study: Study, backbone: str, timings: Mapping[str, Timing]) -> Figure:
    """A line for each method, with a point for each number of shots."""
    title, pairs = study.headline
    figure, axes = panels(
        [""] * len(COSTS), f"{title}, {backbone}: a point for each number of shots", across=2
    )
    for panel, (name, cost) in zip(axes, COSTS.items(), strict=True):
        spent = []
        for method in study.methods:
            points = [
                (value, summary.mean)
                for k in study.grid.shots[method]
                if (summary := study.summary(backbone, pairs, method, k))
                and summary.complete
                and (value := mean_cost(study, timings, cost, backbone, method, k)) is not None
            ]
            if points:
                style = line_style(study, method)
                style.setdefault("marker", "*")  # a method without shots is a single point
                panel.plot(*zip(*points, strict=True), **style)
            spent += [value for value, _ in points]
        # Costs span many powers of ten, and some are 0.
        if (paid := [value for value in spent if value]) and max(paid) > 20 * min(paid):
            panel.set_xscale("symlog", linthresh=min(paid))
            panel.set_xticks([0] * (0 in spent) + _powers_of_ten(min(paid), max(paid)))
            panel.minorticks_off()
        else:  # from 0, or a trifling difference would fill the panel
            panel.set_xlim(-0.04 * max(paid, default=1), 1.06 * max(paid, default=1))
            panel.locator_params("x", nbins=4)
        panel.xaxis.set_major_formatter(lambda value, _: _short(value))
        panel.set(xlabel=name, ylabel="Test accuracy (%)")
    return with_legend(figure)


def _powers_of_ten(least: float, most: float) -> list[float]:
    """At most four, which with 0 is as many as fit under a panel."""
    powers = range(math.ceil(math.log10(least)), math.ceil(math.log10(most)) + 1)
    return [10.0**power for power in powers[:: math.ceil(len(powers) / 4)]]


def _short(value: float) -> str:
    """As in `0.01` or `150k`. Matplotlib's own labels for powers need formulas, which are switched off."""
    return EngFormatter(sep="")(value) if value >= 1000 else f"{value:g}"
