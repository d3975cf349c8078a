"""Label-free methods on hard pools: `python -m benchmarks.unbalanced_pools SPEC`.

For each cell of the spec, prints its gain over zero-shot on random parts of the test set.
"""

import sys
from statistics import fmean

import torch

import awe_spec
from awe_spec.inputs.spec_inputs import open_inputs
from awe_spec.methods import Images
from awe_spec.planning.planner import make_plan
from benchmarks.direct import given_to

DRAWS = 10


def pools(labels: torch.Tensor, classes: int) -> dict[str, torch.Tensor]:
    """Each keeps the first images of a class, which are in random order."""
    rank, order = (
        torch.nn.functional.one_hot(labels).cumsum(0)[torch.arange(len(labels)), labels],
        torch.randperm(classes)[labels],
    )
    largest = min(500, int(labels.bincount().max()))
    return {
        "100:1 imbalance": (rank <= (largest * 0.01 ** (order / (classes - 1))).round()).nonzero()[:, 0],
        "a tenth of the classes": (order < max(1, classes // 10)).nonzero()[:, 0],
        "50 images": torch.randperm(len(labels))[:50],
    }


def main(spec: str) -> None:
    inputs = open_inputs(awe_spec.load_spec(spec), awe_spec.Workspace(), torch.device("cpu"), fetch=True)
    for cell in make_plan(inputs).cells:
        torch.manual_seed(0)
        fit, files, gains = cell.evaluation.fit, cell.dataset.test.files, {}
        text, labels = fit.text.run(None), torch.tensor(cell.dataset.test.labels)
        for name, rows in (
            each for _ in range(DRAWS) for each in pools(labels, len(cell.dataset.classes)).items()
        ):
            pool = Images([files[row] for row in rows], fit.source)
            given = given_to(fit.source.backbone, cell.dataset.classes, text.tensors["class_vectors"], pool)
            ours, zero_shot = (
                fit.method.logits(fit.method.fit(given).state, pool),
                pool.features() @ given.zero_shot_head.T,
            )
            right = [(each.argmax(-1) == labels[rows]).float().mean() for each in (ours, zero_shot)]
            gains.setdefault(name, []).append(100 * float(right[0] - right[1]))
        print(
            cell,
            *(f"{name}: {fmean(each):+.1f} (worst {min(each):+.1f})" for name, each in gains.items()),
            sep="\n  ",
        )


if __name__ == "__main__":
    main(sys.argv[1])
