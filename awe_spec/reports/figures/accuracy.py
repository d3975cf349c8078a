"""Accuracy against shots."""

import numpy as np
from matplotlib.figure import Figure

from awe_spec.reports.figures.style import BAND, line_style, panels, shots_axis, with_legend
from awe_spec.reports.study import CAPPED, Study, subject


def accuracy_figure(study: Study, backbone: str) -> Figure | None:
    """An incomplete cell leaves a gap in its line."""
    if not study.shots:
        return None
    groups = study.groups()
    figure, axes = panels(
        list(groups),
        f"{backbone}: mean ± standard deviation over seeds",
        subjects=[subject(pairs) for pairs in groups.values()],
    )
    for panel, (title, pairs) in zip(axes, groups.items(), strict=True):
        for method in study.methods:
            shots = study.grid.shots[method] if study.uses_shots(method) else study.shots
            cells = [study.summary(backbone, pairs, method, k) for k in shots]
            mean, spread = np.array(
                [(each.mean, each.spread or 0) if each and each.complete else (np.nan, 0) for each in cells],
                float,
            ).T
            style = line_style(study, method)
            if len(shots) == 1 and not study.uses_shots(method):
                panel.axhline(mean[0], **style)
            else:
                panel.plot(shots, mean, **style)
            band = {"color": style["color"], "alpha": 0.1, "linewidth": 0, "label": BAND + method}
            panel.fill_between(shots, mean - spread, mean + spread, **band)
            if not study.is_oracle(method) and any(each and CAPPED in each.marks for each in cells):
                panel.set_title(f"{title} (capped)")
        shots_axis(panel, study.shots)
        panel.set_ylabel("Test accuracy (%)")
    return with_legend(figure)
