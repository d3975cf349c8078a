"""Which alpha each rule chose, and what that cost."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from awe_spec.reports.figures.family import Family
from awe_spec.reports.figures.style import line_style, panels, shots_axis, with_legend

_WORST_SHOWN = 10


def heat_map_figure(family: Family) -> Figure | None:
    """Chosen alphas over the accuracy that each alpha gives up against the best."""
    study, shots = family.study, family.shots
    role = next(
        (
            role
            for role in ("test", "val")
            if any(family.curve(role, "accuracy", *cell) for cell in family.results)
        ),
        None,
    )
    if role is None or not family.rules:
        return None
    datasets = [dataset for dataset, _ in study.own_pairs]
    figure, axes = panels(datasets, f"{family.backbone}: mean over seeds", subjects=datasets)
    for panel, pair in zip(axes, study.own_pairs, strict=True):
        curves = [family.curve(role, "accuracy", pair, k) for k in shots]
        lost = np.array([each[1].max() - each[1] if each else np.full(11, np.nan) for each in curves]).T
        mesh = panel.pcolormesh(
            np.arange(len(shots) + 1) - 0.5,
            np.linspace(-0.05, 1.05, 12),
            lost,
            cmap="Greys",
            vmin=0,
            vmax=_WORST_SHOWN,
            alpha=0.75,
            rasterized=True,
        )
        for method in family.rules:
            panel.plot(
                family.alphas(method, [pair]),
                **line_style(study, method),
                path_effects=[withStroke(linewidth=2.2, foreground="white")],
            )
        panel.set_xticks(range(len(shots)), map(str, shots))
        panel.set(xlabel="Shots per class", ylabel="Alpha")
        panel.grid(False)
    figure.colorbar(
        mesh,
        ax=axes,
        label=f"Points below the best alpha ({role})",
        extend="max",
        shrink=min(1, 3 / figure.get_figheight()),
    )
    return with_legend(figure)


def rules_figure(family: Family) -> Figure | None:
    """Each rule's alpha, and its accuracy against the oracle's or else the best rule's."""
    study, shots, rules = family.study, family.shots, family.rules
    if len(rules) < 2:
        return None
    title, pairs = study.headline
    figure, (left, right) = panels(
        ["Chosen alpha", "Cost of the choice"], f"{title}, {family.backbone}: mean over seeds"
    )
    cells = {method: [study.summary(family.backbone, pairs, method, k) for k in shots] for method in rules}
    accuracy = {
        method: np.array([each.mean if each and each.complete else np.nan for each in row], float)
        for method, row in cells.items()
    }
    oracle = next(filter(study.is_oracle, rules), None)
    reference = accuracy[oracle] if oracle else np.max(list(accuracy.values()), axis=0)
    for method in rules:
        left.plot(shots, family.alphas(method, pairs), **line_style(study, method))
        right.plot(shots, accuracy[method] - reference, **line_style(study, method))
    left.set(ylabel="Alpha", ylim=(-0.04, 1.04))
    right.set_ylabel(f"Points against {oracle or 'the best rule'}")
    for panel in (left, right):
        shots_axis(panel, shots)
    return with_legend(figure)
