"""Which of a dataset's classes are trained on, and which are tested. A spec picks one as `protocol.classes`.

To add a protocol, add it to `CLASS_PROTOCOLS`. Planning, results and reports follow from that.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from awe_spec.core.errors import DataError
from awe_spec.data.class_subsets import ClassSubset
from awe_spec.data.splits import Splits

type ClassProtocol = Mapping[str, Callable[[int], Sequence[int]]]
"""Test sets, each with the labels that it takes from so many classes.

Methods train on the first one's classes. A test set's name is the dataset's, followed by its key here.
A key starts with a slash, unless it is empty and so stands for the whole dataset. Reports give the
harmonic mean of the test sets.
"""

CLASS_PROTOCOLS: dict[str, ClassProtocol] = {
    "all": {"": range},
    "base-to-new": {
        "/base": lambda count: range(math.ceil(count / 2)),
        "/new": lambda count: range(math.ceil(count / 2), count),
    },
}


def divide_classes(dataset: Splits, protocol: str) -> list[Splits]:
    """The dataset's parts under a protocol. Methods train on the first, and are tested on each."""
    parts: list[Splits] = []
    for suffix, choose in CLASS_PROTOCOLS[protocol].items():
        labels = list(choose(len(dataset.classes)))
        part = ClassSubset(dataset.name + suffix, dataset, labels) if suffix and labels else dataset
        if len(labels) < 2 or not len(part.test):
            raise DataError(
                f"{protocol} leaves {dataset.name}{suffix} with fewer than two classes, or no test images. "
                "Use a dataset with more, or raise protocol.max_eval_images."
            )
        parts.append(part)
    return parts
