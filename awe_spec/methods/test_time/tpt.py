"""TPT (Shu et al.): for each image, one step on the prompt so that its crops agree."""

import operator
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor

from awe_spec.core.stages import stage
from awe_spec.methods import ClassText, Images, Size, State, Work, register
from awe_spec.methods.prompts.context import (
    TOKENS_A_CLASS,
    LearnedPrompts,
    context_sequences,
    lacks_causal_text,
    learned,
    packed,
    unpacked,
)
from awe_spec.methods.prompts.deep import image_hooks
from awe_spec.methods.test_time.views import OneImageAtATime, entropy, surest_first
from awe_spec.models.encoders.vit import HookedTower
from awe_spec.models.preprocess import AUGMIX, STRONG, Augmentation

_WITH_AUGMIX = (
    "caltech101", "dtd", "eurosat", "fgvc_aircraft", "flowers102", "food101", "oxford_pets", "stanford_cars",
    "sun397", "ucf101",
)  # fmt: skip
_EMBEDDING_SHARE = 0.8  # of an image's work, where the image tower has prompts


@register("tpt")
class Tpt(OneImageAtATime):
    """Tunes the prompts anew for each test image, on the most confident tenth of its views."""

    reads_class_vectors = False
    prompts_by_default = ()

    lr: PositiveFloat = 0.005
    context_init: str = Field("a photo of a", pattern=r"\S")
    augmix: bool = Field(False, exclude_if=operator.not_)
    """Distort the random views. By default it does so where its authors did: on all but ImageNet's sets."""

    @property
    def augmentation(self) -> Augmentation:
        return AUGMIX if self.augmix else STRONG

    def lacks(self, config: dict[str, Any]) -> str | None:
        return lacks_causal_text(config)

    def published_settings(self) -> dict[str, dict[str, Any]]:
        return {name: {"augmix": True} for name in _WITH_AUGMIX}

    def state_for(self, state: State, text: ClassText) -> State:
        if source := self.source_of(state):
            return state | {"tokens": packed(source.sequences(text, len(state["context"])))}
        context = text.backbone.hooked_text().word_vectors(self.context_init)
        tokens = packed(context_sequences(text.backbone, text.classes, len(context)))
        return state | {"context": context, "tokens": tokens}

    def trained_parameters(self, state: State) -> int:
        return sum(each.numel() for each in learned(state).values())

    def logits(self, state: State, images: Images) -> Tensor:
        texts, viewed = LearnedPrompts(images.backbone, unpacked(state["tokens"])), self.viewed(state, images)
        kept, logits = max(1, self.views // 10), []
        tower = images.backbone.hooked_image().hooked(kept) if viewed.are_prompted else None

        def head_of(prompts: State) -> Tensor:
            return state["scale"] * texts.class_vectors(prompts["context"], prompts.get("text_prompts"))

        # Every image starts from the same prompts, so one pass through the text serves all their gradients.
        prompts = {name: each.detach().requires_grad_() for name, each in learned(state).items()}
        with torch.enable_grad():
            head = head_of(prompts)
        share = _EMBEDDING_SHARE if tower else 0.0
        progress = stage(images.progress, share, 1)
        for index, views in enumerate(viewed.features(share)):
            surest = surest_first(views @ head.T)[:kept]
            with torch.enable_grad():
                if tower:  # only the views that were kept go through again, this time for their gradients
                    pixels = viewed.pixels(index, surest.tolist())
                    features = F.normalize(tower.encode(pixels, image_hooks(prompts)), dim=-1)
                    loss = _entropy_of_mean(features @ head.T) + self.penalty(state | prompts, tower, pixels)
                else:
                    loss = _entropy_of_mean(views[surest] @ head.T)
            moved = self._stepped(prompts, loss)
            centre = tower.encode(viewed.pixels(index, [0]), image_hooks(moved)) if tower else views
            logits.append(head_of(moved) @ F.normalize(centre[0], dim=-1))
            progress(len(logits) / len(images))
        return torch.stack(logits)

    def penalty(self, state: State, tower: HookedTower, pixels: Tensor) -> Tensor | float:
        """What is added to the entropy, where the image tower has prompts."""
        return 0.0

    def _stepped(self, prompts: State, loss: Tensor) -> State:
        """AdamW's first step, with its default decay and epsilon."""
        gradients = torch.autograd.grad(
            loss, list(prompts.values()), retain_graph=True, materialize_grads=True
        )
        return {
            name: each * (1 - 0.01 * self.lr) - self.lr * gradient / (gradient.abs() + 1e-8)
            for (name, each), gradient in zip(prompts.items(), gradients, strict=True)
        }

    def work(self, size: Size) -> Work:
        text = 2.3 * size.classes * TOKENS_A_CLASS * size.cost.token_gflop
        return Work(gflop_per_image=text + super().work(size).gflop_per_image / _EMBEDDING_SHARE)


def _entropy_of_mean(logits: Tensor) -> Tensor:
    return entropy(logits.log_softmax(-1).logsumexp(0).log_softmax(-1))
