"""End-to-end training of the image tower and a head that starts at the zero-shot classifier."""

import copy
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.methods import Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.base import DELTA, interpolate
from awe_spec.methods.few_shot.awe_recipe import AweRecipe
from awe_spec.methods.heads import head_state
from awe_spec.methods.moved_tower import TOWER, tower_logits
from awe_spec.methods.training import accumulate, augmented_batches, optimise
from awe_spec.models.families import has_plain_vit, has_resnet
from awe_spec.models.preprocess import Augmentation
from awe_spec.models.tower_training import trainable_images, training_encoder

_CROP = Augmentation(min_area=0.9, flip=False)


@register("ft")
class FineTune(AweRecipe):
    changes_tower = True

    lr: PositiveFloat = 1e-5

    def fit(self, given: Given) -> Fitted:
        backbone, start = given.backbone, given.zero_shot_head
        tower = copy.deepcopy(backbone.model.visual)
        weight, bias = start.clone().requires_grad_(), start.new_zeros(len(start)).requires_grad_()
        parameters = [*tower.parameters(), weight, bias]
        encode = training_encoder(tower, backbone, min(self.batch_size, len(given.shots)), self.steps)
        at_once = trainable_images(tower, backbone.device)

        def backward(batch: tuple[Tensor, Tensor]) -> Tensor:
            pixels, labels = batch

            def loss_of(rows: slice) -> Tensor:
                features = F.normalize(encode(pixels[rows]), dim=-1)
                return F.cross_entropy(F.linear(features, weight, bias), labels[rows])

            loss = accumulate(loss_of, len(labels), at_once)
            torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
            return loss

        losses = optimise(
            given,
            tower.state_dict(prefix=TOWER) | {"weight": weight, "bias": bias},
            torch.optim.AdamW(parameters, weight_decay=self.weight_decay, fused=True),
            self.steps,
            self.rate,
            lambda steps: augmented_batches(given, _CROP, self.batch_size, steps),
            backward,
            # Other towers may draw random numbers on the CPU, which a recording would miss.
            replay=has_plain_vit(backbone.weights.config) or has_resnet(backbone.weights.config),
        )
        state = head_state(start, weight, bias)
        for (name, after), before in zip(
            tower.state_dict().items(), backbone.model.visual.state_dict().values(), strict=True
        ):
            if after.is_floating_point():
                # Half precision suits the small changes to matrices, but not batch-norm variances.
                state[DELTA + TOWER + name] = (after - before).half() if after.ndim > 1 else after - before
        return Fitted(state, losses=losses)

    def logits_along(self, state: State, images: Images, alphas: Sequence[float]) -> Tensor:
        return tower_logits(images, alphas, lambda alpha: interpolate(state, alpha))

    def work(self, size: Size) -> Work:
        passes = 3 * self.steps * min(self.batch_size, size.images)
        return Work(1.1 * passes * size.cost.image_gflop, state_bytes=2 * size.cost.image_parameters)
