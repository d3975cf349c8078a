"""Classifying with an image tower whose weights have moved from the pretrained ones."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.methods.base import State
from awe_spec.methods.given import Images

TOWER = "visual."


def tower_logits(images: Images, alphas: Sequence[float], state_at: Callable[[float], State]) -> Tensor:
    """`state_at` gives the head, and under `visual.` what to add to the tower's weights.

    The images are decoded once for all alphas, and at alpha 0 the cached features serve.
    """
    pixels = images.pixels() if any(alphas) else None
    logits = []
    for alpha in alphas:
        state = state_at(alpha)
        if pixels is None or alpha == 0:
            features = images.features()
        else:
            offsets = {
                name.removeprefix(TOWER): value for name, value in state.items() if name.startswith(TOWER)
            }
            embedder = images.backbone.image.adapted(offsets)
            features = F.normalize(embedder.embed_decoded(pixels), dim=-1)
        logits.append(F.linear(features, state["weight"], state.get("bias")))
        images.progress(len(logits) / len(alphas))
    return torch.stack(logits)
