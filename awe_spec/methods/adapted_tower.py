"""Classifying with an image tower that training has changed, so that cached features do not serve."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.stages import stage
from awe_spec.methods.base import State
from awe_spec.methods.given import Images
from awe_spec.models.encoders.hooks import Hooks

TOWER = "visual."


def tower_logits(images: Images, alphas: Sequence[float], state_at: Callable[[float], State]) -> Tensor:
    """`state_at` gives the head, and under `visual.` what to add to the tower's weights.

    The images are decoded once for all alphas, and at alpha 0 the cached features serve.
    """
    pixels = images.pixels() if any(alphas) else None
    logits = []
    for done, alpha in enumerate(alphas):
        state = state_at(alpha)
        if pixels is None or alpha == 0:
            features = images.features()
        else:
            offsets = {
                name.removeprefix(TOWER): value for name, value in state.items() if name.startswith(TOWER)
            }
            embedder = images.backbone.image.adapted(offsets)
            progress = stage(images.progress, done / len(alphas), (done + 1) / len(alphas))
            features = F.normalize(embedder.embed_decoded(pixels, progress), dim=-1)
        logits.append(F.linear(features, state["weight"], state.get("bias")))
    return torch.stack(logits)


def hooked_features(images: Images, hooks: Hooks) -> Tensor:
    """Unit features of the centre crops, from the pretrained tower under these hooks."""
    embedder = images.backbone.image.adapted({}, hooks)
    return F.normalize(embedder.embed_decoded(images.pixels(), images.progress), dim=-1)
