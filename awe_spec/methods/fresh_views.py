"""Methods that train on frozen features of a new random crop of each shot in every pass."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from pydantic import Field
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods.base import Method
from awe_spec.methods.given import Given
from awe_spec.methods.training import shuffled


class FreshViews(Method):
    """A method that sees a new random crop of each shot in every pass."""

    distinct_views: Count | None = Field(None, exclude_if=lambda value: value is None)
    """Go round this many crops of each shot. Embedding is most of the cost, so it makes trials cheap."""

    def views_in(self, passes: int) -> int:
        return min(passes, self.distinct_views or passes)


@dataclass(frozen=True)
class Epochs:
    """Shuffled passes over the shots' frozen features, going round the first `views` declared views."""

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
        shots, seed, views = self.given.shots, self.given.seed, self.given.shots.views()
        for epoch, same in itertools.groupby(steps, lambda step: step // self.steps_each):
            features = shots.features(views[epoch % self.views])
            order = (
                torch.from_numpy(shuffled(len(shots), seed, epoch)).to(features.device).split(self.batch_size)
            )
            for step in same:
                yield features[order[step % self.steps_each]], shots.labels[order[step % self.steps_each]]
