"""Accuracy against each setting of a grid."""

import numpy as np
from matplotlib.figure import Figure

from awe_spec.reports.figures.style import panels, shots_style, with_legend
from awe_spec.reports.study import Study

_CHARACTERS_ACROSS = 30  # as many as fit under a panel


def sensitivity_figure(study: Study, backbone: str, name: str) -> Figure:
    """A panel for each setting. The line is the mean over the other settings, and the band their range."""
    points, (title, pairs) = study.grid.setting_grids[name], study.headline
    first, settings = next(iter(points.items()))
    shots = study.grid.shots[first]
    figure, axes = panels([""] * len(settings), f"{name}: {title}, {backbone}")
    for panel, setting in zip(axes, settings, strict=True):
        values = list(dict.fromkeys(str(point[setting]) for point in points.values()))
        for k in shots:
            by_value: dict[str, list[float | None]] = {value: [] for value in values}
            for method, point in points.items():
                summary = study.summary(backbone, pairs, method, k)
                by_value[str(point[setting])].append(summary.mean if summary and summary.complete else None)
            means, style = np.array(list(by_value.values()), float), shots_style(shots, k)
            panel.plot(means.mean(1), **style)
            places = range(len(values))
            panel.fill_between(
                places, means.min(1), means.max(1), color=style["color"], alpha=0.1, linewidth=0
            )
        crowded = len(values) * max(map(len, values)) > _CHARACTERS_ACROSS
        panel.set_xticks(range(len(values)), values, rotation=45 if crowded else 0)
        panel.set(xlabel=setting, ylabel="Test accuracy (%)")
    return with_legend(figure)
