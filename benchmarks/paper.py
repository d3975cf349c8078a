"""A paper's whole study: twelve methods, 1 to 16 shots, three seeds and two datasets."""

import itertools
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

import awe_spec
from awe_spec.data.splits import Splits
from awe_spec.inputs.pinned_datasets import open_datasets
from benchmarks import stock_scripts as scripts
from benchmarks.agreement import Gate, of_spread
from benchmarks.bench import Bench, Timing
from benchmarks.study import write_dataset

_SHOTS = (1, 2, 4, 8, 16)
_PROBES = ("lp", "wise-lp-oracle", "awe-lp")


def paper(bench: Bench, scale: int) -> Iterator[Timing]:
    yield _paper(
        bench, bench.classes or (3, 4), (1, 2, 3), passes=2 * scale, tests=25 * scale, probe_steps=2000
    )


def _paper(
    bench: Bench, classes: tuple[int, ...], seeds: tuple[int, ...], passes: int, tests: int, probe_steps: int
) -> Timing:
    """`passes` stands for every recipe's epochs and views, of which there are really 10 to 200."""
    cache, epochs = {"views": passes, "cache_weight": 5, "sharpness": 6}, {"epochs": passes}
    others = {
        "lp++": (scripts.lp_plus_plus, {}),
        "tip-adapter": (scripts.tip_adapter, cache),
        "tip-adapter-f": (scripts.tip_adapter_f, cache | epochs),
        "proker": (scripts.proker, {"views": passes, "sharpness": 1.7, "kernel_weight": 0.1}),
        "clip-adapter": (scripts.clip_adapter, epochs),
        "taskres": (scripts.taskres, epochs),
        "coop": (scripts.coop, epochs | {"context_init": "a photo of a"}),
        "kgcoop": (scripts.kgcoop, epochs),
    }
    probes = [{"method": name, "steps": probe_steps} for name in _PROBES]
    probes[-1]["shots"] = _SHOTS[1:]  # at one shot AWE would borrow from the other dataset
    sizes, root = {"train": 16, "val": 4, "test": tests}, bench.workspace.root
    spec = awe_spec.Spec.model_validate(
        {
            "name": "paper",
            "backbones": bench.name,
            "datasets": [write_dataset(root / f"paper-{count}", count, sizes) for count in classes],
            "protocol": {"shots": _SHOTS, "seeds": seeds, "precision": bench.backbone.precision},
            "methods": ["zero-shot", *probes, *({"method": name} | own for name, (_, own) in others.items())],
        }
    )
    datasets = open_datasets(spec.datasets, spec, bench.workspace, commit=True).values()

    def stock_logits(splits: Splits) -> Iterator[tuple[str, int, int, Tensor]]:
        yield "zero-shot", 0, 0, scripts.zero_shot(scripts.Script(bench, splits, passes, probe_steps))
        script = scripts.Script(bench, splits, passes, probe_steps)
        for k, seed in itertools.product(_SHOTS, seeds):
            for name, logits in zip(
                _PROBES, scripts.probes(script, splits.shots(seed, k), seed), strict=False
            ):
                yield name, k, seed, logits
        for name, (method, _) in others.items():
            script = scripts.Script(bench, splits, passes, probe_steps)
            for k, seed in itertools.product(_SHOTS, seeds):
                torch.manual_seed(seed)
                yield name, k, seed, method(script, splits.shots(seed, k), seed)

    def theirs() -> Tensor:
        losses = {
            (splits.name, *cell): F.cross_entropy(logits.detach().cpu(), torch.tensor(splits.test.labels))
            for splits in datasets
            for *cell, logits in stock_logits(splits)
        }
        return torch.stack([losses[cell] for cell in sorted(losses)])

    def ours() -> Tensor:
        results = awe_spec.run(spec, bench.workspace, device=str(bench.device), progress=False).results
        losses = {(row.dataset, row.method, row.shots, row.seed): row.nll for row in results}
        return torch.tensor([losses[cell] for cell in sorted(losses)])

    # Accuracy on generated images is often 100, so the test loss says more.
    job = f"A study of 12 methods, {' and '.join(map(str, classes))} classes, {passes} passes"
    return bench.race(job, "a script each", theirs, ours, [Gate("test losses", of_spread, 0.2)], rounds=1)
