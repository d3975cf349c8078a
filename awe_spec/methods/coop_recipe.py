"""CoOp's optimiser and schedule, which most methods built on its code share."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Features, Given, Size, Work
from awe_spec.methods.fresh_views import Epochs, FreshViews
from awe_spec.methods.given import NO_FEATURES, Use
from awe_spec.methods.training import cosine, optimise
from awe_spec.models.preprocess import STRONG


def epoch_rate(lr: float, epoch: int, epochs: int) -> float:
    """One epoch at a tiny rate, then a cosine that changes only between epochs."""
    return lr * cosine(epoch - 1, epochs) if epoch else 1e-5


class CoopRecipe(FreshViews):
    """A method trained by SGD on random crops, for CoOp's number of epochs."""

    epochs: Count | None = None
    """By default 50 at one shot or a thousand classes, 100 up to four shots, and 200 beyond."""
    batch_size: Count = 32
    lr: PositiveFloat = 0.002

    def epochs_for(self, k: int, classes: int) -> int:
        return self.epochs or (50 if k == 1 or classes >= 1000 else 100 if k <= 4 else 200)

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        views = self.views_in(self.epochs_for(size.k, size.classes))
        return {"shots": Features(centre=False, augmentation=STRONG, views=views), "val": NO_FEATURES}

    def work_at(self, size: Size, gflop_a_step: float) -> Work:
        steps = self.epochs_for(size.k, size.classes) * max(1, size.images // self.batch_size)
        return super().work(size)._replace(gflop=steps * gflop_a_step)

    def optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.SGD(parameters, momentum=0.9, weight_decay=5e-4)

    def schedule(self, given: Given) -> Epochs:
        count = self.epochs_for(given.shots.k, len(given.classes))
        return Epochs(given, count, self.views_in(count), self.batch_size, drop_last=True)

    def train(
        self, given: Given, tensors: Mapping[str, Tensor], backward: Callable[[Any], Tensor], **options: Any
    ) -> list[float]:
        """Train those `tensors` that need gradients. `options` replace the arguments of `optimise`."""
        epochs = self.schedule(given)
        options.setdefault("batches", epochs.batches)
        options.setdefault("as_cuda_graph", True)
        return optimise(
            given,
            tensors,
            self.optimizer([each for each in tensors.values() if each.requires_grad]),
            epochs.steps,
            lambda step: epoch_rate(self.lr, step // epochs.steps_each, epochs.count),
            backward=backward,
            **options,
        )
