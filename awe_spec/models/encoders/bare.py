"""Image towers that are only their weights, arranged as the encoders read them.

The encoders do the arithmetic themselves. So a stored model can classify without importing open_clip or
timm, which takes as long as all the rest of `predict`.
"""

from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_HEAD_WIDTH = 64


class QuickGELU(nn.Module):
    """Only a name, by which `run_block` knows which activation to compute."""


def weight_tree(state: Mapping[str, Tensor], prefix: str, device: torch.device) -> Any:
    """The tensors under a prefix, in fp32, as nested attributes."""
    root = SimpleNamespace()
    for name in filter(lambda name: name.startswith(prefix), state):
        *parents, leaf = name.removeprefix(prefix).split(".")
        node = root
        for parent in parents:
            node = vars(node).setdefault(parent, SimpleNamespace())
        setattr(node, leaf, state[name].to(device).float())
    return root


def as_clip_vit(tower: Any, image_size: tuple[int, int], head_width: int | None, quick_gelu: bool) -> Any:
    """Add to a tree of weights what open_clip's modules would."""
    tower.conv1.bias, tower.grid_size = None, _grid(tower.conv1, image_size)
    tower.ln_pre, tower.ln_post = _norm(tower.ln_pre, 1e-5), _norm(tower.ln_post, 1e-5)
    tower.transformer.resblocks = _numbered(tower.transformer.resblocks)
    for block in tower.transformer.resblocks:
        block.ln_1, block.ln_2 = _norm(block.ln_1, 1e-5), _norm(block.ln_2, 1e-5)
        block.ls_1 = block.ls_2 = nn.Identity()
        block.attn.num_heads = len(tower.class_embedding) // (head_width or _HEAD_WIDTH)
        block.mlp.gelu = QuickGELU() if quick_gelu else F.gelu
    return tower


def as_dinov2(tower: Any, image_size: tuple[int, int]) -> Any:
    """The same for timm's DINOv2 without registers."""
    tower.patch_embed.grid_size = _grid(tower.patch_embed.proj, image_size)
    tower._pos_embed = lambda x: torch.cat([tower.cls_token.expand(len(x), -1, -1), x], 1) + tower.pos_embed
    tower.norm_pre, tower.norm = nn.Identity(), _norm(tower.norm, 1e-6)
    tower.global_pool, tower.forward_head = "token", lambda x: x[:, 0]
    tower.blocks = _numbered(tower.blocks)
    for block in tower.blocks:
        block.norm1, block.norm2 = _norm(block.norm1, 1e-6), _norm(block.norm2, 1e-6)
        block.ls1, block.ls2 = block.ls1.gamma.mul, block.ls2.gamma.mul
        block.attn.num_heads, block.mlp.act = tower.cls_token.shape[-1] // _HEAD_WIDTH, F.gelu
    return tower


def _grid(convolution: Any, image_size: tuple[int, int]) -> tuple[int, int]:
    height, width = convolution.kernel_size = convolution.weight.shape[2:]
    return image_size[0] // height, image_size[1] // width


def _norm(layer: Any, eps: float) -> Callable[[Tensor], Tensor]:
    return partial(
        F.layer_norm, normalized_shape=layer.weight.shape, weight=layer.weight, bias=layer.bias, eps=eps
    )


def _numbered(children: Any) -> list[Any]:
    return [getattr(children, str(number)) for number in range(len(vars(children)))]
