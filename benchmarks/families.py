"""An endpoint, its oracle and AWE at 1 to 16 shots: a whole `run` beside the stock loops."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
import torch.nn.functional as F

import awe_spec
from awe_spec.data.dataset import ImageSet
from awe_spec.data.splits import Splits
from awe_spec.inputs.backbones import open_backbone
from awe_spec.inputs.pinned_datasets import open_datasets
from awe_spec.methods import Images, Labelled
from awe_spec.methods.few_shot.fine_tune import FineTune
from awe_spec.models.encoders.resnet import ResNetEncoder
from awe_spec.models.features import FeatureSource
from benchmarks import stock
from benchmarks.agreement import Gate, of_gain, of_size, of_spread
from benchmarks.bench import Bench, Timing
from benchmarks.direct import given_to
from benchmarks.study import study

_SHOTS = (1, 2, 4, 8, 16)


def probes(bench: Bench, scale: int) -> Iterator[Timing]:
    for classes in bench.classes or (10, 100):
        yield _probes(bench, classes, steps=2000)


def _probes(bench: Bench, classes: int, steps: int) -> Timing:
    spec, splits, head = _study(bench, "lp", classes, 5, range(1, 6), {"steps": steps})
    source = open_backbone(
        bench.name, spec.base, bench.workspace, bench.device, bench.backbone.precision, fetch=True
    )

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
        # Both sides train in fp32 on the same features, so only a few borderline images may differ.
        [Gate("accuracies", of_spread, 0.2)],
        rounds=1,
    )


def sweep(bench: Bench, scale: int) -> Iterator[Timing]:
    for classes in bench.classes or (4,):
        # As on the paper's datasets, even one shot fills a batch.
        yield _sweep(bench, classes, steps=bench.steps or 100 * scale, batch=min(128, classes))


def _sweep(bench: Bench, classes: int, steps: int, batch: int, lr: float = 1e-5) -> Timing:
    spec, splits, head = _study(bench, "ft", classes, 4, [1], {"steps": steps, "batch_size": batch, "lr": lr})
    spec = awe_spec.Spec.model_validate(spec.resolved() | {"methods": ["zero-shot", *spec.entries]})
    shots, training = splits.shots(1, 16), []

    def decoded(images: ImageSet, rows: slice = slice(None)) -> tuple:
        crops = stock.centre_crops(bench, [file.path for file in images.files[rows]])
        return list(crops), torch.tensor(images.labels[rows], device=bench.device)

    def fit(k: int) -> torch.nn.Module:
        start = time.perf_counter()
        model = stock.fine_tune(bench, head, shots.files[: k * classes], shots.labels, steps, batch, lr)
        training.append(time.perf_counter() - start)
        return model

    def theirs() -> torch.Tensor:
        start, test = stock.Classifier(bench, head).eval(), decoded(splits.test)
        family = stock.family(
            start,
            fit,
            lambda j, k: decoded(shots, slice(j * classes, k * classes)),
            decoded(splits.val),
            test,
        )
        return torch.tensor(stock.accuracies(start, start, test, [0.0]) + family)

    job = f"Fine-tuning family, {classes} classes, {steps} steps at batch {batch}"
    # Rounding makes two trainings drift apart. At the smallest size this allows one test image a cell.
    gates = [Gate("accuracies", of_gain, 0.1)]
    timing = bench.race(job, "12 trainings", theirs, _run(bench, spec), gates, rounds=1)
    return replace(timing, note=f"training is {sum(training) / timing.baseline_seconds:.0%} of the baseline")


def step(bench: Bench, scale: int) -> Iterator[Timing]:
    # With one shot, a batch has one image of each class.
    for classes, batch in [(each, each) for each in bench.classes] or [(10, 32 * scale)]:
        yield _step(bench, classes, steps=bench.steps or 6 * scale, batch=min(128, batch))


def _step(bench: Bench, classes: int, steps: int, batch: int) -> Timing:
    _, splits, head = _study(bench, "ft", classes, 1, [1], {})
    shots, method = splits.shots(1, 16), FineTune(steps=steps, batch_size=batch)
    source, head = FeatureSource(bench.backbone, None), 100 * F.normalize(head, dim=-1)
    labelled = Labelled(Images(shots.files, source), torch.tensor(shots.labels, device=bench.device))
    given = given_to(bench.backbone, splits.classes, F.normalize(head, dim=-1), shots=labelled)
    # The head's change alone would not show that the tower trained, so its last matrix is compared too.
    name, matrix = [each for each in bench.stock.visual.named_parameters() if each[1].ndim == 2][-1]

    def theirs() -> torch.Tensor:
        model = stock.fine_tune(bench, head, shots.files, shots.labels, steps, batch, method.lr)
        changes = model.head.weight - head, model.tower.get_parameter(name) - matrix
        return torch.cat([each.flatten() for each in changes])

    def ours() -> torch.Tensor:
        state = method.fit(given).state
        return torch.cat([state[key].float().flatten() for key in ("delta.weight", f"delta.visual.{name}")])

    # Adam steps by a gradient's sign at first, and rounding flips the signs of those near zero, of which
    # a tower has many: gradients within e of each other give steps within 2 sqrt(e / pi).
    # Training a ResNet magnifies rounding: stock PyTorch differs from itself between memory layouts.
    coarse = bench.backbone.precision == "bf16" or isinstance(bench.backbone.image, ResNetEncoder)
    gates = [
        Gate("head's change", of_size, 0.2 if coarse else 0.025, slice(head.numel())),
        Gate("tower's change", of_size, 0.5 if coarse else 0.1, slice(head.numel(), None)),
    ]
    return bench.race(
        f"{steps} fine-tuning steps at batch {batch}", "open_clip, fused AdamW", theirs, ours, gates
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
