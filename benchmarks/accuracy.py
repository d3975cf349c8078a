"""Accuracy on several kinds of images: `python -m benchmarks.accuracy WORKSPACE`.

For each dataset, our methods' weights are chosen on the validation images of all the others. Only then
are its test images scored. The workspace keeps the features, so a second run embeds nothing.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import typer
from tabulate import tabulate

from awe_spec import Workspace
from awe_spec.data.splits import Splits
from awe_spec.models.device import choose_device
from awe_spec.spec.pools import Pool, PooledTestSet
from awe_spec.tasks.scored import Target
from benchmarks.accuracy_data import Suite

CLIP, JOINED = "ViT-B-32/openai", "ViT-B-32/openai+dinov2-small"
# Few shots are cheap to embed and noisy, so they get more seeds.
SEEDS = {0: [0], 1: [1, 2, 3], 2: [1, 2, 3], 4: [1], 8: [1], 16: [1]}
GRIDS = {
    "gda-plus": {"ridge": [0.015, 0.03, 0.06], "text_weight": [0.6, 0.9, 1.35]},
    "gda-pool": {"regression_weight": [6, 12], "neighbour_weight": [4, 8]},
    "frolic-plus": {"regression_weight": [4, 6, 9], "neighbour_weight": [3, 4, 6]},
}
POOLS = [
    Pool(name="long-tail", imbalance=100, draws=10),
    Pool(name="few-classes-64", images=64, classes=[1, 4], draws=20),
    Pool(name="few-classes", classes=[1, 4], draws=10),
    Pool(name="stream", stream=0.01, draws=3),
]
type Row = list[Any]


class Measures:
    def __init__(self, suite: Suite, grids: dict[str, dict[str, list[float]]]) -> None:
        self.suite, self._grids, self._validated = suite, grids, cache(self._validation_accuracy)

    def _validation_accuracy(self, backbone: str, method: str, point: tuple, dataset: Splits) -> float:
        tasks = self.suite.tasks(backbone, {"method": method, **dict(point)})
        shots = {"gda-plus": (1, 4, 16), "gda-pool": (2,)}.get(method, (0,))
        target = Target("validation set", dataset.val)
        return fmean(self.suite.accuracy(tasks, dataset, k, SEEDS[k][0], target) for k in shots)

    def chosen(self, backbone: str, method: str, left_out: Splits) -> dict[str, Any]:
        """The method, with the point of its grid that is best on the other datasets."""
        grid, others = (
            self._grids.get(method, {}),
            [each for each in self.suite.datasets if each is not left_out],
        )
        points = [tuple(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
        if grid:
            points.sort(
                key=lambda point: -fmean(self._validated(backbone, method, point, each) for each in others)
            )
        return {"method": method, **dict(points[0])}

    def tested(self, backbone: str, method: str, k: int = 0, pool: Pool | None = None) -> list[float]:
        """Test accuracy on each dataset. A few-shot method's unlabelled images are the validation ones."""
        scores = []
        for dataset in self.suite.datasets:
            tasks = self.suite.tasks(backbone, self.chosen(backbone, method, dataset))
            pooled = PooledTestSet(dataset, pool) if pool else None
            target = (
                Target("test set", pooled.test, pools=pooled.pools)
                if pooled
                else Target("test set", dataset.test)
            )
            unlabelled = dataset.val if k else None
            scores.append(
                fmean(self.suite.accuracy(tasks, dataset, k, seed, target, unlabelled) for seed in SEEDS[k])
            )
        return scores

    def row(self, backbone: str, method: str, k: int = 0, pool: Pool | None = None) -> Row:
        scores, zero_shot = (
            self.tested(backbone, method, k, pool),
            self.tested(backbone, "zero-shot", 0, pool),
        )
        worst = min(ours - theirs for ours, theirs in zip(scores, zero_shot, strict=True))
        return [backbone, method, pool.name if pool else k, fmean(scores), worst, *scores]


def few_shot(measures: Measures) -> Iterator[Row]:
    methods = ("lp", "lp++", "tip-adapter", "proker", "gda", "awe-lp", "calibrated-lp", "gda-plus")
    for k in (1, 4, 16):
        yield from (measures.row(CLIP, method, k) for method in methods)


def joined(measures: Measures) -> Iterator[Row]:
    yield from (measures.row(JOINED, "gda-plus", k) for k in (1, 4, 16))


def unlabelled(measures: Measures) -> Iterator[Row]:
    yield from (
        measures.row(each, method, 2) for each in (CLIP, JOINED) for method in ("gda-plus", "gda-pool")
    )


def label_free(measures: Measures) -> Iterator[Row]:
    methods = (
        "zero-shot",
        "implicit",
        "tda",
        "frolic",
        "inmap",
        "inmap-frolic",
        "stata",
        "transclip",
        "frolic-plus",
    )
    yield from (measures.row(CLIP, method) for method in methods)
    yield from (measures.row(JOINED, method) for method in ("transclip", "frolic-plus"))


def pools(measures: Measures) -> Iterator[Row]:
    for pool in POOLS:
        yield from (
            measures.row(CLIP, method, 0, pool)
            for method in ("zero-shot", "stata", "transclip", "frolic-plus")
        )
        yield measures.row(JOINED, "frolic-plus", 0, pool)


def alpha(measures: Measures) -> Iterator[Row]:
    """The points that each rule loses against the alpha that is best on the test images."""
    suite, finest = measures.suite, measures.suite.tasks(CLIP, "calibrated-lp")
    for k in (1, 2, 4, 8, 16):
        best = []
        for dataset in suite.datasets:
            sweeps = (
                finest.sweep(finest.model(dataset, k, seed).fit, Target("test set", dataset.test))
                for seed in SEEDS[k]
            )
            best.append(fmean(max(suite.context.values(each)["accuracy"]) for each in sweeps))
        for method in ("awe-lp", "calibrated-lp"):
            losses = [top - ours for top, ours in zip(best, measures.tested(CLIP, method, k), strict=True)]
            yield [CLIP, f"{method} loses", k, fmean(losses), None, *losses]


TABLES: dict[str, Callable[[Measures], Iterator[Row]]] = {
    each.__name__.replace("_", "-"): each for each in (few_shot, joined, unlabelled, label_free, pools, alpha)
}


def main(
    workspace: Path,
    tables: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(TABLES)}. By default all.")
    ] = None,
    backbone: Annotated[
        list[str] | None, typer.Option(help="In place of the tables: 0 and 4 shots, at the default weights.")
    ] = None,
    test_images: Annotated[int, typer.Option(help="Of each dataset.")] = 500,
    device: str = "auto",
) -> None:
    """Print test accuracies. The data root is AWE_SPEC_DATA."""
    workspace.mkdir(parents=True, exist_ok=True)
    measures = Measures(
        Suite(Workspace(workspace), choose_device(device), test_images), {} if backbone else GRIDS
    )
    headings = [
        "Backbone",
        "Method",
        "Shots or pool",
        "Mean",
        "Least gain",
        *(each.name for each in measures.suite.datasets),
    ]
    for name in [] if backbone else tables or TABLES:
        print(
            f"\n{name}\n\n{tabulate(TABLES[name](measures), headings, 'github', floatfmt='.2f')}", flush=True
        )
    for each in backbone or ():
        rows = [measures.row(each, "zero-shot"), measures.row(each, "gda-plus", 4)]
        print(tabulate(rows, headings, "github", floatfmt=".2f"), flush=True)


if __name__ == "__main__":
    typer.run(main)
