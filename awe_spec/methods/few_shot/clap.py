"""CLAP (Silva-Rodriguez et al.): a linear probe held near zero-shot where zero-shot does well."""

import itertools
import tempfile

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Features, Fitted, Given, Size, Work, register
from awe_spec.methods.coop_recipe import epoch_rate
from awe_spec.methods.given import Use
from awe_spec.methods.heads import LinearEndpoint, head_state
from awe_spec.methods.training import LOGITS_AT_ONCE, descend, full_batches, optimise
from awe_spec.models.device import to_device
from awe_spec.models.preprocess import STRONG


@register("clap")
class Clap(LinearEndpoint):
    """A linear probe with a penalty for leaving each class's zero-shot vector."""

    takes_joined_encoders = True

    views: Count = 20
    epochs: Count = 300
    batch_size: Count = 256
    lr: PositiveFloat = 0.1

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        return {"shots": Features(centre=False, augmentation=STRONG, views=self.views)}

    def fit(self, given: Given) -> Fitted:
        shots, classes = given.shots, len(given.classes)
        anchors = given.raw_class_vectors()  # their length sets both the size of a step and the penalty
        weights = anchors.clone().requires_grad_()

        def head() -> Tensor:
            return given.logit_scale * F.normalize(weights, dim=-1)

        trust, start = anchors.new_zeros(classes), head().detach()
        with tempfile.TemporaryFile() as file:  # every view of 1,000 classes of 128 shots is 5 GB
            for view in shots.views():
                features = shots.features(view)
                file.write(features.cpu().numpy().tobytes())  # through a map, a full disk would be a crash
                for x, y in zip(
                    *(each.split(LOGITS_AT_ONCE // classes) for each in (features, shots.labels)), strict=True
                ):
                    trust.index_add_(0, y, (-F.cross_entropy(x @ start.T, y, reduction="none")).exp())
            file.flush()
            pool = torch.from_numpy(np.memmap(file, np.float32)).view(-1, anchors.shape[1])
        trust /= self.views * torch.bincount(shots.labels, minlength=classes)
        labels = shots.labels.cpu().repeat(self.views)
        steps_each = max(1, len(shots) // self.batch_size)

        def loss_of(rows: Tensor) -> Tensor:
            x, y = (to_device(each[rows], anchors.device) for each in (pool, labels))
            return F.cross_entropy(x @ head().T, y) + (trust * (weights - anchors).square().sum(-1)).mean()

        losses = optimise(
            given,
            {"weights": weights},
            torch.optim.SGD([weights], momentum=0.9),
            self.epochs * steps_each,
            lambda step: epoch_rate(self.lr, step // steps_each, self.epochs),
            lambda steps: (
                torch.from_numpy(rows % len(pool))
                for rows in itertools.islice(
                    full_batches(len(pool), self.batch_size, given.seed), steps.start, steps.stop
                )
            ),
            descend(loss_of),
        )
        return Fitted(head_state(given.zero_shot_head, head()), losses=losses)

    def work(self, size: Size) -> Work:
        weights = size.classes * size.cost.feature_width
        return Work(4e-9 * self.epochs * max(size.images, self.batch_size) * weights, 8 * weights)
