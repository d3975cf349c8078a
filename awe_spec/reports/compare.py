"""Whether a difference is real: paired by seed and by test image, which every method shares."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from awe_spec.core.errors import AweSpecError
from awe_spec.reports.statistics import MIN_SEEDS, image_margin, image_variance, interval, mcnemar
from awe_spec.reports.study import Pair, Study, pair_name
from awe_spec.reports.tables import Entry, Line, Table
from awe_spec.results.rows import Row

type Correctness = Callable[[Row], NDArray[np.bool] | None]
"""Gives which test images a result got right, if its predictions are stored."""


@dataclass(frozen=True)
class Difference:
    """The first method's accuracy minus the second's, in points."""

    methods: str
    backbone: str
    dataset: str
    shots: int
    by_seed: Sequence[float]
    same_shots: bool = False
    """Whether every seed had the same shots, so that seeds say nothing about their draw."""
    seedless: bool = False
    """Whether no seed affects either method."""
    image_variance: float | None = None
    """What the draw of test images adds. None without stored predictions, and for pools."""
    p_value: float | None = None
    """McNemar's, where just two models are compared. It is not corrected."""
    comparisons: int = 1
    """How many were made together with it."""

    @property
    def seeds(self) -> int:
        return len(self.by_seed)

    @property
    def mean(self) -> float:
        return fmean(self.by_seed)

    @property
    def interval(self) -> tuple[float, float] | None:
        """95%, over seeds alone and for this comparison alone. None with too few seeds."""
        return None if self.same_shots else interval(self.by_seed)

    @property
    def full_interval(self) -> tuple[float, float] | None:
        """95%, over seeds and test images, and corrected for the number of comparisons."""
        if self.seedless and self.image_variance is not None:
            half = image_margin(self.image_variance, self.comparisons)
            return self.mean - half, self.mean + half
        return self.interval and interval(self.by_seed, self.image_variance or 0.0, self.comparisons)

    @property
    def verdict(self) -> str:
        if self.same_shots:
            return "cannot tell: every seed had the same shots"
        if (bounds := self.full_interval) is None:
            return "too few seeds to tell"
        # With few disagreements the interval is too narrow, and the exact test knows better.
        if bounds[0] <= 0 <= bounds[1] or (self.p_value or 0) * self.comparisons > 0.05:
            return "no clear difference"
        return "higher" if self.mean > 0 else "lower"


def corrected(found: Sequence[Difference]) -> list[Difference]:
    """The same, each knowing how many comparisons can be called."""
    count = sum(each.full_interval is not None for each in found)
    return [replace(each, comparisons=max(1, count)) for each in found]


def differences(
    first: Study, method: str, second: Study, other: str, correct: Correctness
) -> Iterator[Difference]:
    """For each backbone, number of shots and test set that the two have in common, and for the average."""
    own = [pair for pair in first.own_pairs if pair in second.pairs]
    groups = {f"average of {len(own)}": own} if len(own) > 1 else {}
    groups |= {pair_name(pair): [pair] for pair in first.pairs}
    for backbone in first.grid.backbones:
        for group in groups.items():
            for k in first.grid.shots[method] if first.uses_shots(method) else second.grid.shots[other]:
                if found := difference(first, method, second, other, backbone, group, k, correct):
                    yield found


def difference(
    first: Study,
    method: str,
    second: Study,
    other: str,
    backbone: str,
    group: tuple[str, Sequence[Pair]],
    k: int,
    correct: Correctness,
) -> Difference | None:
    """Over a named group of test sets. None if the two have no seed in common there."""
    (dataset, pairs), name = group, f"{method} - {other}" if method != other else method
    parts = [_by_seed(first, method, second, other, backbone, pair, k) for pair in pairs]
    # An average takes only the seeds that every dataset has.
    if not (seeds := sorted(set.intersection(*map(set, parts)))):
        return None
    paired = [[part[seed] for seed in seeds] for part in parts]
    values = [fmean(a.accuracy - b.accuracy for a, b in each) for each in zip(*paired, strict=True)]
    same = all(any(a.same_shots or b.same_shots for a, b in each) for each in paired)
    seedless = _is_seedless(first, method) and _is_seedless(second, other)
    found = Difference(name, backbone, dataset, k, values, len(seeds) > 1 and same, seedless)
    # A pool has some images many times, so its entries are no sample to draw from.
    is_pool = not first.divides_classes and any(pairs[0] in each for each in first.parts.values())
    return found if is_pool else _with_images(found, paired, correct)


def _with_images(found: Difference, paired: list[list[tuple[Row, Row]]], correct: Correctness) -> Difference:
    """`paired` has, for each test set, the two results of each seed."""
    tables: list[NDArray[Any]] = []
    for by_seed in paired:
        rows = []
        for ours, theirs in (map(correct, both) for both in by_seed):
            if ours is None or theirs is None:
                return found
            rows.append(100.0 * ours - 100.0 * theirs)
        tables.append(np.stack(rows))
    return replace(
        found,
        image_variance=sum(map(image_variance, tables)) / len(tables) ** 2,
        p_value=mcnemar(tables[0]) if len(tables) == found.seeds == 1 else None,
    )


def _is_seedless(study: Study, method: str) -> bool:
    return study.grid.seeds[method] == [0] and not study.uses_shots(method)


def _by_seed(
    first: Study, method: str, second: Study, other: str, backbone: str, pair: Pair, k: int
) -> dict[int, tuple[Row, Row]]:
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
    fixed = _is_seedless(first, method) or _is_seedless(second, other)
    return {max(a.seed, b.seed): (a, b) for a in ours for b in theirs if a.seed == b.seed or fixed}


def difference_tables(found: Sequence[Difference], study: Study, other: Study) -> list[Table]:
    """One for each backbone and test set."""

    def span(bounds: tuple[float, float] | None) -> Entry:
        return Entry.of(bounds and "{:+.2f} to {:+.2f}".format(*bounds))

    lines: dict[str, list[Line]] = {}
    has_p = any(each.p_value is not None for each in found)
    for each in found:
        entries = [
            Entry.of(each.shots),
            Entry.of(each.seeds),
            Entry.of(each.mean, "+.2f"),
            span(each.interval),
            span(each.full_interval),
            *[Entry.of(each.p_value, ".2g")] * has_p,
            Entry.of(each.verdict),
        ]
        labels = " / ".join(study.labels(name) for name in each.methods.split(" - ") if name in study.methods)
        lines.setdefault(f"{each.dataset}, {each.backbone}", []).append(
            Line(each.methods, labels, False, entries)
        )
    notes = [
        f"Points of accuracy, first minus second, paired by seed. An interval needs {MIN_SEEDS} seeds.",
        "The 95% interval covers the draw of shots and the training, and each stands alone.",
        "The full interval also covers the draw of test images, and is widened so that the "
        f"{found[0].comparisons} of them hold together 95 times in 100. It gives the verdict.",
    ]
    if any(each.image_variance is None for each in found):
        notes.append(
            "It leaves out the test images for pools, and where predictions are not stored here. "
            "`dvc pull` or `awe-spec run` restores those."
        )
    if any(row.capped or row.shortfall for row in study.rows):
        notes.append("Some results are capped or short of shots. `awe-spec report` marks which.")
    compared = {name for each in found for name in each.methods.split(" - ")}
    if tuned := sorted({row.method for row in study.rows if row.tuned_here} & compared):
        notes.append(f"The constants of {' and '.join(tuned)} were chosen on some of these datasets.")
    notes += dict.fromkeys([*study.notes, *other.notes])
    return [
        Table(
            title,
            [
                "Shots",
                "Seeds",
                "Difference",
                "95% interval",
                "Full interval",
                *["McNemar p"] * has_p,
                "Verdict",
            ],
            each,
            notes,
        )
        for title, each in lines.items()
    ]
