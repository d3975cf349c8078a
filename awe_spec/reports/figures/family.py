"""Methods that share their trainings and differ only in alpha, with the curves they recorded."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from awe_spec.reports.study import Pair, Study
from awe_spec.results.lock import Result

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Family:
    """Methods that share their trainings on one backbone, and their results."""

    study: Study
    backbone: str
    methods: list[str]
    results: dict[tuple[Pair, int], list[Result]]

    @property
    def name(self) -> str:
        return min(self.methods, key=len)

    @property
    def shots(self) -> list[int]:
        return sorted({k for _, k in self.results})

    @property
    def rules(self) -> list[str]:
        chosen = {each.method for group in self.results.values() for each in group if each.alpha is not None}
        return [method for method in self.methods if method in chosen]

    def alphas(self, method: str, pairs: list[Pair]) -> list[float]:
        """At each number of shots, the mean over datasets and seeds. NaN where any is missing."""
        groups = [
            [
                each.alpha
                for pair in pairs
                for each in self.results.get((pair, k), ())
                if each.method == method and each.alpha is not None
            ]
            for k in self.shots
        ]
        return [
            float(np.mean(group)) if len(group) == len(pairs) * len(self.study.grid.seeds[method]) else np.nan
            for group in groups
        ]

    def curve(self, role: str, measure: str, pair: Pair, k: int) -> tuple[Array, Array] | None:
        """Alphas in steps of 0.1, and the mean over seeds at each."""
        assert self.study.lock is not None
        by_seed = {
            each.seed: self.study.lock.curves[each.curves[role]]
            for each in self.results.get((pair, k), ())
            if role in each.curves
        }
        grid = np.linspace(0, 1, 11)
        return (
            (
                grid,
                np.mean(
                    [np.interp(grid, each["alphas"], each[measure]) for each in by_seed.values()], axis=0
                ),
            )
            if by_seed
            else None
        )


def families(study: Study, backbone: str) -> list[Family]:
    results = [
        each
        for each in (study.lock.results if study.lock else ())
        if each.backbone == backbone and each.shots and each.method in study.grid.shots
    ]
    founder: dict[str, str] = {}
    by_checkpoint: dict[str, str] = {}
    for each in results:
        founder.setdefault(each.method, by_checkpoint.get(each.checkpoint, each.method))
        by_checkpoint.setdefault(each.checkpoint, founder[each.method])
    grouped: dict[str, dict[tuple[Pair, int], list[Result]]] = defaultdict(lambda: defaultdict(list))
    for each in results:
        grouped[founder[each.method]][(each.dataset, each.eval_set), each.shots].append(each)
    return [
        Family(study, backbone, [name for name in study.methods if founder.get(name) == first], dict(cells))
        for first, cells in grouped.items()
    ]
