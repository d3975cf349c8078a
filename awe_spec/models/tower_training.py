"""How a device takes an image tower's training step: how many images at once, and whether compiled."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from awe_spec.models.device import Precision, memory_of
from awe_spec.models.image_tower import encode_images, is_plain_vit
from awe_spec.models.products import trainable_linear

_STEPS_WORTH_COMPILING = 1000
_ACTIVATIONS_A_TOKEN = 22  # in each block, as a multiple of the width


def trainable_images(tower: Any, device: torch.device) -> int:
    """How many images' activations fit in half the memory. A larger batch is accumulated.

    Other towers take the batch whole, since dividing it would change what batch norm sees.
    """
    if not is_plain_vit(tower):
        return sys.maxsize
    (tokens, width), blocks = tower.positional_embedding.shape, tower.transformer.resblocks
    floats = len(blocks) * tokens * (_ACTIVATIONS_A_TOKEN * width + blocks[0].attn.num_heads * tokens)
    return max(1, memory_of(device) // 2 // (4 * floats))


def training_encoder(
    tower: Any, precision: Precision, device: torch.device, steps: int, batch_size: int
) -> Callable[[Tensor], Tensor]:
    """Small batches leave a GPU waiting for launches, so long trainings are compiled and captured."""
    encode = encode_images
    if is_plain_vit(tower) and worth_compiling(device, steps):
        # A replay overwrites the last one's gradients, which accumulating still needs.
        captured = batch_size <= trainable_images(tower, device)
        # Past the limit it would stop compiling, and rounding would depend on what ran before.
        encode = torch.compile(  # type: ignore[call-overload]
            encode, dynamic=False, mode="reduce-overhead" if captured else None, recompile_limit=1024
        )
    return partial(encode, tower, precision=precision, linear=trainable_linear(precision))


def worth_compiling(device: torch.device, steps: int) -> bool:
    return (
        steps >= _STEPS_WORTH_COMPILING
        and device.type == "cuda"
        and torch.cuda.get_device_capability(device)[0] >= 8
        and sys.platform == "linux"
    )
