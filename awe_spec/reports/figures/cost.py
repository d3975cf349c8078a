"""Accuracy against what it cost."""

from collections.abc import Mapping

from matplotlib.figure import Figure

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
        panel.set(xlabel=name, ylabel="Test accuracy (%)")
    return with_legend(figure)
