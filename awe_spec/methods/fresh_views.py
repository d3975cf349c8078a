"""Methods that train on frozen features of a new random crop of each shot in every pass."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods.base import Method
from awe_spec.methods.given import Given
from awe_spec.methods.training import cropped, shuffled
from awe_spec.models.device import to_device
from awe_spec.models.preprocess import STRONG


class FreshViews(Method):
    """A method that sees a new random crop of each shot in every pass."""

    distinct_views: Count | None = Field(None, exclude_if=lambda value: value is None)
    """Go round this many crops of each shot. Embedding is most of the cost, so it makes trials cheap."""

    def views_in(self, passes: int) -> int:
        return min(passes, self.distinct_views or passes)


@dataclass(frozen=True)
class Epochs:
    """Shuffled passes over the shots, going round the first `views` random views of each."""

    given: Given
    count: int
    views: int
    batch_size: int
    drop_last: bool

    @property
    def steps_each(self) -> int:
        shots = len(self.given.shots)
        return max(1, shots // self.batch_size) if self.drop_last else math.ceil(shots / self.batch_size)

    @property
    def steps(self) -> int:
        return self.count * self.steps_each

    def batches(self, steps: range) -> Iterator[tuple[Tensor, Tensor]]:
        """Frozen features and labels."""
        shots, views = self.given.shots, self.given.shots.views()
        for view, same in itertools.groupby(self._rows(steps), lambda pair: pair[0]):
            features = shots.features(views[view])
            for _, rows in same:
                on_device = to_device(torch.from_numpy(rows), features.device)
                yield features[on_device], shots.labels[on_device]

    def crops(self, steps: range) -> Iterator[tuple[Tensor, Tensor]]:
        """The same batches under strong crops, as normalised pixels and labels."""
        places = (view * len(self.given.shots) + rows for view, rows in self._rows(steps))
        return cropped(self.given, STRONG, places, self.steps)

    def _rows(self, steps: range) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Each step's view, and its shots."""
        for epoch, same in itertools.groupby(steps, lambda step: step // self.steps_each):
            order = shuffled(len(self.given.shots), self.given.seed, epoch)
            for start in (step % self.steps_each * self.batch_size for step in same):
                yield epoch % self.views, order[start : start + self.batch_size]
