"""What happens between the zero-shot model and the trained one."""

import numpy as np
from matplotlib.figure import Figure

from awe_spec.reports.figures.family import Family
from awe_spec.reports.figures.style import panels, shots_style, with_legend


def robustness_figure(family: Family) -> Figure | None:
    """Accuracy on the dataset's own test set against the mean over its shifted ones."""
    grid = family.study.grid
    same_classes = {
        name: [each for each in sets if each not in grid.other_classes.get(name, ()) and "/" not in each]
        for name, sets in grid.eval_sets.items()
    }
    shifted = {
        name: sets
        for name, sets in same_classes.items()
        if len(sets) > 1 and any(family.curve("test", "accuracy", (name, sets[0]), k) for k in family.shots)
    }
    if not shifted:
        return None
    figure, axes = panels(
        list(shifted), f"{family.name}, {family.backbone}: alpha from 0 to 1", subjects=list(shifted)
    )
    for panel, (dataset, eval_sets) in zip(axes, shifted.items(), strict=True):
        for k in family.shots:
            curves = [
                each[1]
                for name in eval_sets
                if (each := family.curve("test", "accuracy", (dataset, name), k))
            ]
            if len(curves) == len(eval_sets):
                own, others = curves[0], np.mean(curves[1:], axis=0)
                panel.plot(own, others, **shots_style(family.shots, k))
                panel.plot(own[0], others[0], "k*", markersize=10, label="alpha 0")
                panel.plot(own[-1], others[-1], "ko", markersize=8, fillstyle="none", label="alpha 1")
        panel.set(xlabel="In-distribution accuracy (%)", ylabel="Mean accuracy on shifted sets (%)")
    return with_legend(figure)


def curves_figure(family: Family) -> Figure | None:
    """Accuracy and loss along alpha, on the test set and on the shots."""
    pairs = [
        pair
        for pair in family.study.own_pairs
        if any(family.curve(role, "loss", pair, k) for role in ("train", "test") for k in family.shots)
    ]
    if not pairs:
        return None
    titles = [dataset for dataset, _ in pairs for _ in range(2)]
    figure, axes = panels(
        titles,
        f"{family.name}, {family.backbone}: mean over seeds",
        across=2 if len(pairs) < 3 else 4,
        subjects=titles,
    )
    measures = {"accuracy": "Accuracy (%)", "loss": "Cross-entropy"}
    for panel, (pair, measure) in zip(
        axes, ((pair, measure) for pair in pairs for measure in measures), strict=True
    ):
        for k in family.shots:
            for role in ("test", "train"):
                style = shots_style(family.shots, k)
                style["label"] += f", {role}"
                if role == "train":
                    style.update(linestyle="--", markerfacecolor="white")
                if curve := family.curve(role, measure, pair, k):
                    panel.plot(*curve, **style)
        panel.set(xlabel="Alpha", ylabel=measures[measure])
    return with_legend(figure)
