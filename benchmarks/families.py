"""An endpoint, its oracle and AWE at 1 to 16 shots: a whole `run` beside the stock loops."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F

import awe_spec
from awe_spec.data.dataset import ImageSet
from awe_spec.data.splits import Splits
from awe_spec.execution.backbones import open_backbone
from awe_spec.execution.datasets import open_datasets
from awe_spec.execution.fitting import labelled
from awe_spec.methods.few_shot.fine_tune import FineTune
from awe_spec.models.features import FeatureSource
from benchmarks import stock
from benchmarks.bench import Bench, Timing
from benchmarks.direct import given_to
from benchmarks.study import study

_SHOTS = (1, 2, 4, 8, 16)


def probes(bench: Bench, scale: int) -> Iterator[Timing]:
    for classes in bench.classes or (10, 100):
        yield _probes(bench, classes, steps=2000)


def _probes(bench: Bench, classes: int, steps: int) -> Timing:
    spec, splits, head = _study(bench, "lp", classes, 5, range(1, 6), {"steps": steps})
    source = open_backbone(bench.name, spec, bench.workspace, bench.device, fetch=True)

    # The baseline is handed its class vectors, so the product may have them stored too.
    _run(bench, awe_spec.Spec.model_validate(spec.resolved() | {"methods": ["zero-shot"]}))()

    def cached(images: ImageSet) -> tuple:
        features = F.normalize(source.features(images.files), dim=-1).to(bench.device)
        return features, torch.tensor(images.labels, device=bench.device)

    val, test = (([features], labels) for features, labels in map(cached, (splits.val, splits.test)))
    shots = {seed: cached(splits.shots(seed, 16)) for seed in spec.protocol.seeds}

    def one_seed(seed: int) -> list[float]:
        features, labels = shots[seed]
        return stock.family(
            stock.head_from(head),
            lambda k: stock.linear_probe(head, features[: k * classes], labels[: k * classes], seed, steps),
            lambda j, k: ([features[j * classes : k * classes]], labels[j * classes : k * classes]),
            val,
            test,
        )

    return bench.race(
        f"Linear-probe family, {classes} classes, 5 seeds",
        "60 trainings",
        lambda: torch.tensor([one_seed(seed) for seed in shots]).T.flatten(),
        _run(bench, spec),
        rounds=1,
    )


def sweep(bench: Bench, scale: int) -> Iterator[Timing]:
    for classes in bench.classes or (4,):
        # As on the paper's datasets, even one shot fills a batch.
        yield _sweep(bench, classes, steps=bench.steps or 100 * scale, batch=min(128, classes))


def _sweep(bench: Bench, classes: int, steps: int, batch: int) -> Timing:
    spec, splits, head = _study(bench, "ft", classes, 4, [1], {"steps": steps, "batch_size": batch})
    shots, training = splits.shots(1, 16), []

    def decoded(images: ImageSet, rows: slice = slice(None)) -> tuple:
        crops = stock.centre_crops(bench, [file.path for file in images.files[rows]])
        return list(crops), torch.tensor(images.labels[rows], device=bench.device)

    def fit(k: int) -> torch.nn.Module:
        start = time.perf_counter()
        model = stock.fine_tune(bench, head, shots.files[: k * classes], shots.labels, steps, batch)
        training.append(time.perf_counter() - start)
        return model

    def theirs() -> torch.Tensor:
        return torch.tensor(
            stock.family(
                stock.Classifier(bench, head).eval(),
                fit,
                lambda j, k: decoded(shots, slice(j * classes, k * classes)),
                decoded(splits.val),
                decoded(splits.test),
            )
        )

    job = f"Fine-tuning family, {classes} classes, {steps} steps at batch {batch}"
    timing = bench.race(job, "12 trainings", theirs, _run(bench, spec), rounds=1)
    return replace(timing, note=f"training is {sum(training) / timing.baseline_seconds:.0%} of the baseline")


def step(bench: Bench, scale: int) -> Iterator[Timing]:
    steps, batch = bench.steps or 6 * scale, min(128, 32 * scale)
    _, splits, head = _study(bench, "ft", 10, 1, [1], {})
    shots, method = splits.shots(1, 16), FineTune(steps=steps, batch_size=batch)
    source, head = FeatureSource(bench.backbone, None), 100 * F.normalize(head, dim=-1)
    given = given_to(bench.backbone, splits.classes, F.normalize(head, dim=-1), shots=labelled(shots, source))
    yield bench.race(
        f"{steps} fine-tuning steps at batch {batch}",
        "open_clip, fused AdamW",
        lambda: stock.fine_tune(bench, head, shots.files, shots.labels, steps, batch).head.weight - head,
        lambda: method.fit(given).state["delta.weight"],
    )


def _study(
    bench: Bench, endpoint: str, classes: int, held_out: int, seeds: range | list[int], settings: dict
) -> tuple[awe_spec.Spec, Splits, torch.Tensor]:
    methods = [{"method": form.format(endpoint)} | settings for form in ("{}", "wise-{}-oracle", "awe-{}")]
    spec = study(bench, classes, held_out, methods, shots=_SHOTS, seeds=list(seeds))
    (splits,) = open_datasets(spec.datasets, spec, bench.workspace, commit=True).values()
    return spec, splits, bench.zero_shot_head(splits.classes)


def _run(bench: Bench, spec: awe_spec.Spec) -> Callable[[], torch.Tensor]:
    """For one round only: a second would find everything stored."""

    def run() -> torch.Tensor:
        results = awe_spec.run(spec, bench.workspace, device=str(bench.device), track=False, progress=False)
        order = [entry.name for entry in spec.entries]
        rows = sorted(results.results, key=lambda each: (order.index(each.method), each.shots, each.seed))
        return torch.tensor([row.accuracy for row in rows])

    return run
