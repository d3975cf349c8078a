"""2SFS (Farina et al.): first the layer norms of both towers train, and then a classifier on top."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import ClassText, Fitted, Given, Images, Method, Size, State, Work, register
from awe_spec.methods.adapted_tower import hooked_features
from awe_spec.methods.prompts.context import TOKENS_A_CLASS
from awe_spec.methods.training import augmented_batches, cosine_to_a_floor, descend, optimise
from awe_spec.models.encoders.families import lacks_hooks
from awe_spec.models.encoders.hooks import Hooks
from awe_spec.models.encoders.text import unit_means
from awe_spec.models.preprocess import STRONG


@register("2sfs")
class TwoStage(Method):
    """Its own classes get the trained classifier. Other classes get the tuned text tower."""

    changes_tower = True
    prompts_by_default = ("a photo of a {}.",)

    steps: int | None = Field(None, ge=2)
    """Of both stages together. By default 300 for each shot."""
    first_stage: float = Field(0.6, gt=0, lt=1)
    """The share of the steps that train the layer norms."""
    batch_size: Count = 32
    lr: PositiveFloat = 2e-4

    def lacks(self, config: dict[str, Any]) -> str | None:
        return lacks_hooks(config)

    def fit(self, given: Given) -> Fitted:
        image, text = given.backbone.hooked_image(), given.backbone.hooked_text()
        norms = {
            "image_norms": image.layer_norms().requires_grad_(),
            "text_norms": text.layer_norms().requires_grad_(),
        }
        tower, class_vectors = image.hooked(min(self.batch_size, len(given.shots))), _TunedText(given)
        steps = self.steps or 300 * given.shots.k
        first = min(steps - 1, max(1, round(self.first_stage * steps)))

        def stage(tensors: State, done: int, count: int, vectors: Callable[[], Tensor]) -> list[float]:
            def loss_of(batch: tuple[Tensor, Tensor]) -> Tensor:
                features = F.normalize(tower.encode(batch[0], Hooks(norms=norms["image_norms"])), dim=-1)
                return F.cross_entropy(given.logit_scale * features @ vectors().T, batch[1])

            return optimise(
                given,
                tensors,
                torch.optim.AdamW(list(tensors.values()), weight_decay=0.01),
                count,
                cosine_to_a_floor(self.lr, count),
                lambda left: augmented_batches(
                    given, STRONG, self.batch_size, range(done + left.start, done + left.stop)
                ),
                descend(loss_of),
                as_cuda_graph=not (tower.recomputes or class_vectors.recomputes),
            )

        losses = stage(norms, 0, first, lambda: class_vectors(norms["text_norms"]))
        norms = {name: each.detach() for name, each in norms.items()}
        weights = class_vectors(norms["text_norms"]).requires_grad_()
        losses += stage({"weights": weights}, first, steps - first, lambda: F.normalize(weights, dim=-1))
        return Fitted(
            norms | {"weight": given.logit_scale * F.normalize(weights.detach(), dim=-1)}, losses=losses
        )

    def logits(self, state: State, images: Images) -> Tensor:
        return hooked_features(images, Hooks(norms=state["image_norms"])) @ state["weight"].T

    def state_for(self, state: State, text: ClassText) -> State:
        return state | {"weight": text.logit_scale * _TunedText(text)(state["text_norms"])}

    def trained_parameters(self, state: State) -> int:
        return sum(each.numel() for each in state.values())

    def work(self, size: Size) -> Work:
        images = min(self.batch_size, size.images) * size.cost.image_gflop
        both = 2.3 * (images + size.classes * TOKENS_A_CLASS * size.cost.token_gflop)
        a_step = self.first_stage * both + (1 - self.first_stage) * images
        return super().work(size)._replace(gflop=(self.steps or 300 * size.k) * a_step)


class _TunedText:
    """The class vectors that the text tower gives with other layer norms."""

    def __init__(self, text: ClassText) -> None:
        encoder, self._counts = text.backbone.hooked_text(), [len(each) for each in text.sentences]
        sequences = encoder.token_sequences([sentence for each in text.sentences for sentence in each])
        self._prompts = encoder.prompts(sequences, many=True)
        self.recomputes = self._prompts.recomputes

    def __call__(self, norms: Tensor) -> Tensor:
        return unit_means(self._prompts.encode(hooks=Hooks(norms=norms)), self._counts)
