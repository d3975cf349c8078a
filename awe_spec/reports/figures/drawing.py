"""Every figure that a study's results allow."""

import re
from collections.abc import Iterator, Mapping, Sequence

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


def draw_figures(
    study: Study, suffixes: Sequence[str], titles: bool = True, timings: Mapping[str, Timing] | None = None
) -> dict[str, bytes]:
    """File contents by file name. Costs are drawn only if `timings` is given."""
    files: dict[str, bytes] = {}
    with matplotlib.rc_context(RC):
        for name, figure in _figures(study, timings):
            stem = re.sub(r"[^\w+-]+", "-", name).strip("-")[:120]
            if figure is None:
                continue
            if not titles:
                figure.suptitle("")
            lay_out(figure)
            for suffix in suffixes:
                files[f"{stem}{'_' * (f'{stem}.{suffix}' in files)}.{suffix}"] = render(figure, suffix)
    return files


def _figures(study: Study, timings: Mapping[str, Timing] | None) -> Iterator[tuple[str, Figure | None]]:
    for backbone in study.grid.backbones:
        ending = f"-{backbone}" if len(study.grid.backbones) > 1 else ""
        yield f"accuracy{ending}", accuracy_figure(study, backbone)
        if timings is not None:
            yield f"cost{ending}", cost_figure(study, backbone, timings)
        for name in study.grid.setting_grids:
            yield f"sensitivity-{name}{ending}", sensitivity_figure(study, backbone, name)
        for family in families(study, backbone):
            for kind, draw in _OF_A_FAMILY.items():
                yield f"{kind}-{family.name}{ending}", draw(family)
