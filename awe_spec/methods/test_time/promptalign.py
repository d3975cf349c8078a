"""PromptAlign (Hassan et al.): TPT on MaPLe, which also brings the image's tokens near the source's."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from awe_spec.methods import Fitted, Given, Method, State, register
from awe_spec.methods.prompts.deep import image_hooks
from awe_spec.methods.test_time.tpt import Tpt
from awe_spec.models.encoders.vit import HookedTower

_IMAGES_AT_ONCE = 32
_IMAGENET_SETS = ("imagenet", "imagenet_a", "imagenet_r", "imagenet_sketch", "imagenet_v2")


@register("promptalign")
class PromptAlign(Tpt):
    """Needs `starts_from`: a model with image prompts, and the dataset whose statistics it aligns with."""

    lr: PositiveFloat = 5e-4
    """By default 0.04 on ImageNet's sets, as its authors have it."""
    aligned_blocks: int = Field(2, ge=1, le=12)
    alignment_weight: NonNegativeFloat = 100 / 3

    def published_settings(self) -> dict[str, dict[str, Any]]:
        return {name: {"lr": 0.04} for name in _IMAGENET_SETS}

    def starting_from(self, source: Method | None) -> Self:
        if not (started := super().starting_from(source)).needs_pixels():
            raise ValueError(
                "it needs a model with image prompts. Add starts_from: {dataset: imagenet, method: maple}"
            )
        return started

    @torch.no_grad()
    def fit(self, given: Given) -> Fitted:
        assert given.start
        state, encoder, source = super().fit(given).state, given.backbone.hooked_image(), given.start.shots
        tower, sums = encoder.hooked(1), torch.zeros((), dtype=torch.float64)
        for start in range(0, len(source), _IMAGES_AT_ONCE):
            pixels = encoder.preprocess.normalise(source[start : start + _IMAGES_AT_ONCE].pixels())
            tokens = tower.block_inputs(pixels, image_hooks(state), self.aligned_blocks).cpu().double()
            sums = sums + torch.stack([tokens.sum(1), tokens.square().sum(1)])
        mean, square = sums / len(source)
        return Fitted(
            state | {"source_mean": mean.float(), "source_variance": (square - mean.square()).float()}
        )

    def penalty(self, state: State, tower: HookedTower, pixels: Tensor) -> Tensor:
        tokens = tower.block_inputs(pixels, image_hooks(state), self.aligned_blocks)
        variance, mean = torch.var_mean(tokens, dim=1, correction=0)
        gaps = F.l1_loss(mean, state["source_mean"]) + F.l1_loss(variance, state["source_variance"])
        return self.alignment_weight * len(tokens) * gaps / 2
