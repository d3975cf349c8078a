"""Every figure that a study's results allow."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from awe_spec.reports.figures.accuracy import accuracy_figure
from awe_spec.reports.figures.along_alpha import curves_figure, robustness_figure
from awe_spec.reports.figures.alpha_choice import heat_map_figure, rules_figure
from awe_spec.reports.figures.cost import cost_figure
from awe_spec.reports.figures.family import families
from awe_spec.reports.figures.sensitivity import sensitivity_figure
from awe_spec.reports.figures.style import RC, lay_out, render
from awe_spec.reports.study import Study
from awe_spec.results.timings import Timing

_OF_A_FAMILY = {
    "alpha": heat_map_figure,
    "rules": rules_figure,
    "robustness": robustness_figure,
    "curves": curves_figure,
}
# For each kind of figure, its heading and how to read it.
_CAPTIONS = {
    "accuracy": (
        "Accuracy against shots",
        "Shading shows that deviation. Dotted lines use no shots, and dashed lines use validation labels.",
    ),
    "cost": ("Accuracy against cost", "Further up and to the left is better."),
    "sensitivity": (
        "Accuracy against each setting",
        "A line is the mean over any other settings, and its shading is their range.",
    ),
    "alpha": (
        "The alpha that each rule chose",
        "The darker the background, the more accuracy that alpha loses against the best one.",
    ),
    "rules": (
        "What each rule's alpha costs",
        "The first panel has the chosen alpha. The second has the accuracy gained or lost by that choice.",
    ),
    "robustness": (
        "Accuracy on shifted test sets",
        "Each line runs from zero-shot (alpha 0) to the trained model (alpha 1).",
    ),
    "curves": (
        "Accuracy and loss along alpha",
        "Solid lines are on the test images, and dashed lines on the shots that were trained on.",
    ),
}


class Drawing(NamedTuple):
    """A figure that has been laid out, with the words that go with it."""

    stem: str
    """Its files' name, without the suffix."""
    heading: str
    caption: str
    figure: Figure


def draw_figures(
    study: Study, titles: bool = True, timings: Mapping[str, Timing] | None = None
) -> list[Drawing]:
    """Costs are drawn only if `timings` is given."""
    drawings: dict[str, Drawing] = {}
    with matplotlib.rc_context(RC):
        for kind, names, figure in _figures(study, timings):
            if figure is None:
                continue
            stem = re.sub(r"[^\w+-]+", "-", "-".join([kind, *names])).strip("-")[:120]
            while stem in drawings:
                stem += "_"
            heading, reading = _CAPTIONS[kind]
            caption = f"{figure.get_suptitle()}. {reading}"
            drawings[stem] = Drawing(stem, ", ".join([heading, *names]), caption, figure)
            if not titles:
                figure.suptitle("")
            lay_out(figure)
    return list(drawings.values())


def figure_files(drawings: Sequence[Drawing], suffixes: Sequence[str]) -> dict[str, bytes]:
    """File contents by file name."""
    with matplotlib.rc_context(RC):
        return {
            f"{each.stem}.{suffix}": render(each.figure, suffix) for each in drawings for suffix in suffixes
        }


def _figures(
    study: Study, timings: Mapping[str, Timing] | None
) -> Iterator[tuple[str, list[str], Figure | None]]:
    """Each figure's kind, and the names that tell it from others of that kind."""
    for backbone in study.grid.backbones:
        ending = [backbone] if len(study.grid.backbones) > 1 else []
        yield "accuracy", ending, accuracy_figure(study, backbone)
        if timings is not None:
            yield "cost", ending, cost_figure(study, backbone, timings)
        for name in study.grid.setting_grids:
            yield "sensitivity", [name, *ending], sensitivity_figure(study, backbone, name)
        for family in families(study, backbone):
            for kind, draw in _OF_A_FAMILY.items():
                yield kind, [family.name, *ending], draw(family)
