"""What it took to make each method's model."""

from collections.abc import Callable, Iterator, Mapping
from statistics import fmean
from typing import NamedTuple

from awe_spec.core.units import shots_text
from awe_spec.reports.study import Study
from awe_spec.reports.tables import Entry, Line, Table
from awe_spec.results.lock import Result
from awe_spec.results.timings import Timing


class Cost(NamedTuple):
    """One kind of cost, how to read it off a result, and how to print it."""

    of: Callable[[Result, Timing | None], float | None]
    style: str


COSTS = {
    "Trained parameters": Cost(lambda result, _: result.trained_parameters, ",.0f"),
    "GFLOP": Cost(lambda result, _: result.gflop, ",.1f"),
    "Seconds": Cost(lambda _, timing: timing and timing.seconds, ",.2f"),
    "Peak GB": Cost(lambda _, timing: timing and timing.peak_bytes / 1e9, ".1f"),
}
_NOTES = [
    "Costs are of making one model, with the trainings that chose its alpha or settings, as means over "
    "seeds and datasets.",
    "GFLOP is counted, and includes embedding random crops. Seconds leave out all embedding with the frozen "
    "tower. Peak GB is the most that the process held, on its GPU if it had one.",
    "A blank is a figure that was not recorded in this workspace.",
]


def mean_cost(
    study: Study, timings: Mapping[str, Timing], cost: Cost, backbone: str, method: str, k: int
) -> float | None:
    """Over the datasets' own test sets and the seeds. None unless every result has it."""
    values = [
        cost.of(row, timings.get(row.run_id)) if isinstance(row, Result) else None
        for pair in study.own_pairs
        for row in study.cell_rows(backbone, pair, method, k)
    ]
    known = [value for value in values if value is not None]
    return fmean(known) if values and len(known) == len(values) else None


def cost_tables(study: Study, timings: Mapping[str, Timing]) -> Iterator[Table]:
    """One for each backbone and number of shots."""
    for backbone in study.grid.backbones:
        for k in study.shots or [0]:
            lines = []
            for method in study.methods:
                summary = study.summary(backbone, study.own_pairs, method, k)
                if summary and summary.mean is not None:
                    accuracy = Entry(f"{summary.mean:.2f}{summary.caveats}", numbers={"value": summary.mean})
                    costs = [
                        Entry.of(mean_cost(study, timings, cost, backbone, method, k), cost.style)
                        for cost in COSTS.values()
                    ]
                    lines.append(Line(method, study.labels(method), False, [accuracy, *costs]))
            title = ", ".join(["Cost", backbone, *([shots_text(k)] if k else [])])
            yield Table(title, ["Accuracy", *COSTS], lines, _NOTES)
