"""Whether a difference is real: paired by seed, since a seed gives every method the same shots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from awe_spec.core.errors import AweSpecError
from awe_spec.reports.study import Pair, Study, pair_name
from awe_spec.reports.tables import Entry, Line, Table

MIN_SEEDS = 3


@dataclass(frozen=True)
class Difference:
    """The first method's accuracy minus the second's, in points."""

    methods: str
    backbone: str
    dataset: str
    shots: int
    seeds: int
    mean: float
    interval: tuple[float, float] | None
    """95%, or None with too few seeds."""
    same_shots: bool = False
    """Whether every seed had the same shots, so that seeds say nothing about their draw."""

    @property
    def verdict(self) -> str:
        if self.same_shots:
            return "cannot tell: every seed had the same shots"
        if self.interval is None:
            return "too few seeds to tell"
        return (
            "higher" if self.interval[0] > 0 else "lower" if self.interval[1] < 0 else "no clear difference"
        )


def margin(spread: float, seeds: int) -> float:
    """Half the width of Student's 95% interval for a mean."""
    from scipy.special import stdtrit

    return float(stdtrit(seeds - 1, 0.975) * spread / seeds**0.5)


def interval(differences: Sequence[float]) -> tuple[float, float] | None:
    if len(differences) < MIN_SEEDS:
        return None
    mean, half = fmean(differences), margin(stdev(differences), len(differences))
    return mean - half, mean + half


def differences(first: Study, method: str, second: Study, other: str) -> Iterator[Difference]:
    name = f"{method} - {other}" if method != other else method
    own = [pair for pair in first.own_pairs if pair in second.pairs]
    groups = {f"average of {len(own)}": own} if len(own) > 1 else {}
    groups |= {pair_name(pair): [pair] for pair in first.pairs}
    for backbone in first.grid.backbones:
        for dataset, pairs in groups.items():
            for k in first.grid.shots[method] if first.uses_shots(method) else second.grid.shots[other]:
                parts = [_by_seed(first, method, second, other, backbone, pair, k) for pair in pairs]
                # An average takes only the seeds that every dataset has.
                values = [
                    fmean(part[seed] for part in parts) for seed in sorted(set.intersection(*map(set, parts)))
                ]
                same_shots = len(values) > 1 and all(
                    any(
                        row.same_shots
                        for study, each in ((first, method), (second, other))
                        for row in study.cell_rows(backbone, pair, each, k)
                    )
                    for pair in pairs
                )
                if values:
                    bounds = None if same_shots else interval(values)
                    yield Difference(
                        name, backbone, dataset, k, len(values), fmean(values), bounds, same_shots
                    )


def _by_seed(
    first: Study, method: str, second: Study, other: str, backbone: str, pair: Pair, k: int
) -> dict[int, float]:
    ours, theirs = first.cell_rows(backbone, pair, method, k), second.cell_rows(backbone, pair, other, k)
    if ours and theirs and ours[0].eval_images != theirs[0].eval_images:
        sizes = f"{ours[0].eval_images} and {theirs[0].eval_images}"
        raise AweSpecError(
            f"{pair_name(pair)} was scored on {sizes} images, so the two cannot be paired. "
            "Use one max_eval_images."
        )
    pins = [
        study.lock.datasets[pair[1]]
        for study in (first, second)
        if ours and theirs and study.lock and pair[1] in study.lock.datasets
    ]
    if len(pins) == 2 and not pins[0].agrees_with(pins[1]):
        raise AweSpecError(
            f"The two were run on different versions or draws of {pair[1]}, so they cannot be paired. "
            "Run one again."
        )
    # A method that no seed affects pairs with every seed of the other.
    fixed = [
        study.grid.seeds[name] == [0] and not study.uses_shots(name)
        for study, name in ((first, method), (second, other))
    ]
    return {
        max(a.seed, b.seed): a.accuracy - b.accuracy
        for a in ours
        for b in theirs
        if a.seed == b.seed or any(fixed)
    }


def difference_tables(found: Sequence[Difference], study: Study, other: Study) -> list[Table]:
    lines: dict[str, list[Line]] = {}
    for each in found:
        bounds = "{:+.2f} to {:+.2f}".format(*each.interval) if each.interval else None
        entries = [
            Entry.of(each.shots),
            Entry.of(each.seeds),
            Entry.of(each.mean, "+.2f"),
            Entry.of(bounds),
            Entry.of(each.verdict),
        ]
        labels = " / ".join(study.labels(name) for name in each.methods.split(" - ") if name in study.methods)
        lines.setdefault(f"{each.dataset}, {each.backbone}", []).append(
            Line(each.methods, labels, False, entries)
        )
    notes = [
        f"Points of accuracy, first minus second, paired by seed. An interval needs {MIN_SEEDS} seeds.",
        "Intervals cover the draw of shots and training, not the draw of test images, and each stands alone.",
    ]
    if any(row.capped or row.shortfall for row in study.rows):
        notes.append("Some results are capped or short of shots. `awe-spec report` marks which.")
    compared = {name for each in found for name in each.methods.split(" - ")}
    if tuned := sorted({row.method for row in study.rows if row.tuned_here} & compared):
        notes.append(f"The constants of {' and '.join(tuned)} were chosen on some of these datasets.")
    notes += dict.fromkeys([*study.notes, *other.notes])
    return [
        Table(title, ["Shots", "Seeds", "Difference", "95% interval", "Verdict"], each, notes)
        for title, each in lines.items()
    ]
