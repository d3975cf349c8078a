"""What a model said about each test image, in the compact form in which it is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

BYTES_AN_IMAGE = 19
"""At most. With up to 256 classes it is 15."""
_TOP = 3
_CERTAIN = 2**16 - 1


@dataclass(frozen=True)
class Predictions:
    """One row for each image, in the test set's order, which is by the hash of the image's content."""

    labels: NDArray[Any]
    top_classes: NDArray[Any]
    """The three likeliest classes, the likeliest first."""
    true_rank: NDArray[np.uint8]
    """How many classes were put ahead of the true one, up to 255."""
    top_levels: NDArray[np.uint16] | None = None
    """The top classes' probabilities, in 65,535ths. None if the model's scores are not probabilities."""
    true_log_probability: NDArray[np.float32] | None = None

    @classmethod
    def of(cls, logits: NDArray[np.float32], labels: NDArray[Any], are_probabilities: bool) -> Self:
        """From logits of shape (images, classes). Of equal logits, the earlier class counts as likelier."""
        rows, classes = np.arange(len(labels)), np.arange(logits.shape[1])
        remaining, top = logits.copy(), []
        for _ in classes[:_TOP]:  # far cheaper than sorting a thousand classes
            top.append(remaining.argmax(1))
            remaining[rows, top[-1]] = -np.inf
        true, top_classes = logits[rows, labels][:, None], np.stack(top, axis=1)
        ahead = (logits > true) | ((logits == true) & (classes < labels[:, None]))
        small = np.min_scalar_type(len(classes) - 1)
        ranked = labels.astype(small), top_classes.astype(small), ahead.sum(1).clip(max=255).astype(np.uint8)
        if not are_probabilities:
            return cls(*ranked)
        logs = logits - logits.max(1, keepdims=True)
        logs -= np.log(np.exp(logs).sum(1, keepdims=True))
        levels = np.exp(np.take_along_axis(logs, top_classes, 1)) * _CERTAIN
        return cls(*ranked, levels.round().astype(np.uint16), logs[rows, labels])

    @classmethod
    def joined(cls, parts: Iterable[Predictions]) -> Self:
        arrays = [part.arrays() for part in parts]
        return cls(**{name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]})

    @classmethod
    def stored(cls, tensors: Mapping[str, Any]) -> Self:
        return cls(**{name: np.asarray(tensor) for name, tensor in tensors.items()})

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: array for name, array in vars(self).items() if array is not None}

    @property
    def correct(self) -> NDArray[np.bool]:
        return self.true_rank == 0

    @property
    def confidence(self) -> NDArray[np.float64] | None:
        """The probability of the predicted class."""
        return None if self.top_levels is None else self.top_levels[:, 0] / _CERTAIN
