"""How a device takes an image tower's training step: how many images at once, and whether compiled."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from awe_spec.models.compiling import compiled
from awe_spec.models.device import Precision, memory_of, room_for_pixels
from awe_spec.models.image_tower import encode_images, is_plain_vit
from awe_spec.models.products import trainable_linear
from awe_spec.models.transformer import run_block

_ACTIVATIONS_A_TOKEN = 22  # in each block, as a multiple of the width
_BYTES_A_PARAMETER = 24  # the frozen model, its copy, gradients and two moments
_CUDA_OVERHEAD = 1 << 30


def trainable_images(tower: Any, device: torch.device) -> int:
    """How many images' activations fit in half the memory. A larger batch is accumulated.

    Other towers take the batch whole, since dividing it would change what batch norm sees.
    """
    if not is_plain_vit(tower):
        return sys.maxsize
    (tokens, width), blocks = tower.positional_embedding.shape, tower.transformer.resblocks
    floats = len(blocks) * tokens * (_ACTIVATIONS_A_TOKEN * width + blocks[0].attn.num_heads * tokens)
    room = memory_of(device) // 2
    if device.type == "cuda":  # on a small card, the model and both stores of pixels leave less than half
        model = _BYTES_A_PARAMETER * sum(each.numel() for each in tower.parameters())
        room = min(room, memory_of(device) - 2 * room_for_pixels(device) - model - _CUDA_OVERHEAD)
    return max(1, room // (4 * floats))


def training_encoder(tower: Any, precision: Precision, compile: bool) -> Callable[[Tensor], Tensor]:
    """Blocks are alike, so compiling one serves them all, and takes seconds where a tower takes minutes."""
    run = compiled(run_block, dynamic=False) if compile else run_block
    return partial(encode_images, tower, precision=precision, linear=trainable_linear(precision), run=run)
