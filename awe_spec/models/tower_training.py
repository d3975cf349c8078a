"""How an image tower's training step fits its device: accumulated, recomputed or whole, and compiled."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from awe_spec.models.acceleration.compilation import compiled, worth_compiling
from awe_spec.models.acceleration.fast_paths import COMPILED_BLOCKS
from awe_spec.models.backbone import Backbone
from awe_spec.models.image_tower import encode_images, is_plain_vit, is_resnet
from awe_spec.models.linear import trainable_linear
from awe_spec.models.memory import bytes_of, must_recompute, room_for_activations
from awe_spec.models.recomputation import bytes_kept_by, recompute_blocks
from awe_spec.models.transformer import activation_bytes, run_block

_COPIES_OF_THE_WEIGHTS = 6  # the frozen model, the trained copy, gradients, two moments and casts


def vit_activation_bytes(tower: Any) -> int:
    """What a training step keeps for one image."""
    tokens = len(tower.positional_embedding)
    return activation_bytes(tower.transformer, tokens, tokens**2)


def trainable_images(tower: Any, device: torch.device) -> int:
    """How many images a step takes at once. A larger batch is accumulated.

    Other towers than CLIP's ViTs take the batch whole, since batch norm must see all of it.
    """
    if not is_plain_vit(tower):
        return sys.maxsize
    room = room_for_activations(device, _COPIES_OF_THE_WEIGHTS * bytes_of(tower))
    return max(1, room // vit_activation_bytes(tower))


def training_encoder(
    tower: Any, backbone: Backbone, batch_size: int, steps: int
) -> Callable[[Tensor], Tensor]:
    """From pixels to features, through a copy of the backbone's tower, which is put in training mode."""
    precision, device = backbone.precision, backbone.device
    encode = partial(encode_images, tower, precision=precision, linear=trainable_linear(precision))
    tower.requires_grad_(True)
    if not is_plain_vit(tower):
        tower.eval()  # so that measuring changes no statistic and draws no random number
        blank = torch.zeros(2, backbone.preprocess.height, backbone.preprocess.width, 3, device=device)
        an_image = bytes_kept_by(lambda: encode(blank)) - bytes_kept_by(lambda: encode(blank[:1].clone()))
        if must_recompute(batch_size * an_image, device, _COPIES_OF_THE_WEIGHTS * bytes_of(tower)):
            recompute_blocks(tower, random=not is_resnet(tower))
    elif worth_compiling(COMPILED_BLOCKS, device, steps):
        # Blocks are alike, so compiling one serves them all, and takes seconds where a tower takes minutes.
        encode = partial(encode, run=compiled(run_block, COMPILED_BLOCKS, dynamic=False))
    tower.train()
    return encode
