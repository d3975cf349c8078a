"""End-to-end training of the image tower and a head that starts at the zero-shot classifier."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.methods import ClassText, Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.adapted_tower import TOWER, tower_logits
from awe_spec.methods.base import DELTA, interpolate
from awe_spec.methods.few_shot.awe_recipe import AweRecipe
from awe_spec.methods.heads import head_state
from awe_spec.methods.training import accumulate, augmented_batches, optimise
from awe_spec.models.preprocess import Augmentation

_CROP = Augmentation(min_area=0.9, flip=False)


@register("ft")
class FineTune(AweRecipe):
    """Trains the image tower and the head together."""

    changes_tower = True

    lr: PositiveFloat = 1e-5

    def fit(self, given: Given) -> Fitted:
        encoder, start = given.backbone.image, given.zero_shot_head
        tower = encoder.trainable(min(self.batch_size, len(given.shots)), self.steps)
        weight, bias = start.clone().requires_grad_(), start.new_zeros(len(start)).requires_grad_()
        parameters = [*tower.module.parameters(), weight, bias]

        def backward(batch: tuple[Tensor, Tensor]) -> Tensor:
            pixels, labels = batch

            def loss_of(rows: slice) -> Tensor:
                features = F.normalize(tower.encode(pixels[rows]), dim=-1)
                return F.cross_entropy(F.linear(features, weight, bias), labels[rows])

            loss = accumulate(loss_of, len(labels), tower.images_at_once)
            torch.nn.utils.clip_grad_norm_(parameters, self.max_grad_norm)
            return loss

        losses = optimise(
            given,
            tower.module.state_dict(prefix=TOWER) | {"weight": weight, "bias": bias},
            torch.optim.AdamW(parameters, weight_decay=self.weight_decay, fused=True),
            self.steps,
            self.rate,
            lambda steps: augmented_batches(given, _CROP, self.batch_size, steps),
            backward,
            as_cuda_graph=not encoder.draws_on_the_cpu,
        )
        state = head_state(start, weight, bias)
        for name, offset in encoder.offsets_of(tower).items():
            # Half precision suits the small changes to matrices, but not batch-norm variances.
            state[DELTA + TOWER + name] = offset.half() if offset.ndim > 1 else offset
        return Fitted(state, losses=losses)

    def logits_along(self, state: State, images: Images, alphas: Sequence[float]) -> Tensor:
        return tower_logits(images, alphas, lambda alpha: interpolate(state, alpha))

    def state_for(self, state: State, text: ClassText) -> State:
        """The trained head is tied to its classes, so the trained tower gets the new zero-shot one."""
        tower = {name: tensor for name, tensor in state.items() if name.startswith(DELTA + TOWER)}
        return tower | {"weight": text.zero_shot_head}

    def work(self, size: Size) -> Work:
        passes = 3 * self.steps * min(self.batch_size, size.images)
        return Work(1.1 * passes * size.cost.image_gflop, state_bytes=2 * size.cost.image_parameters)
