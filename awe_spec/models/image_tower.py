"""The image tower's forward pass: short cuts for CLIP's ViTs and ResNets, open_clip's own otherwise."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from awe_spec.models.device import Precision
from awe_spec.models.linear import Linear, large_linear
from awe_spec.models.transformer import RunBlock, attend, is_standard, run_block, run_blocks


def is_plain_vit(tower: Any) -> bool:
    return (
        type(tower).__name__ == "VisionTransformer"
        and tower.pool_type == "tok"
        and tower.attn_pool is None
        and is_standard(tower.transformer)
    )


def is_resnet(tower: Any) -> bool:
    return type(tower).__name__ == "ModifiedResNet"


def encode_images(
    tower: Any, pixels: Tensor, precision: Precision, linear: Linear, run: RunBlock = run_block
) -> Tensor:
    """Features in fp32, not normalised, of normalised channels-last pixels."""
    if is_plain_vit(tower):
        pooled = _vit(tower, pixels, linear, run)
        return pooled if tower.proj is None else pooled @ tower.proj
    with torch.autocast(pixels.device.type, torch.bfloat16, enabled=precision == "bf16"):
        planes = pixels.permute(0, 3, 1, 2)
        features = _resnet(tower, planes) if is_resnet(tower) else tower(planes.contiguous())
    return (features[0] if isinstance(features, tuple) else features).float()


class _ImageLayout:
    """Whole sequences, each summarised by its class token."""

    def attend(self, qkv: Tensor, heads: int, summary_only: bool) -> Tensor:
        query, key, value = qkv.chunk(3, dim=-1)
        if summary_only:
            return attend(query[:, :1], key, value, heads)[:, 0]
        return attend(query, key, value, heads)

    def summary(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]


def _vit(tower: Any, pixels: Tensor, linear: Linear, run: RunBlock) -> Tensor:
    (rows, columns), (height, width) = tower.grid_size, tower.patch_size
    grid = pixels[:, : rows * height, : columns * width].reshape(-1, rows, height, columns, width * 3)
    patches = grid.transpose(2, 3).reshape(len(pixels), rows * columns, -1)
    # In fp32: bf16 here flips predictions.
    tokens = large_linear(patches, tower.conv1.weight.permute(0, 2, 3, 1).flatten(1))
    tokens = torch.cat([tower.class_embedding.expand(len(pixels), 1, -1), tokens], dim=1)
    tokens = tower.ln_pre(tower.patch_dropout(tokens + tower.positional_embedding))
    return tower.ln_post(run_blocks(tower.transformer, tokens, _ImageLayout(), linear, run))


def _resnet(tower: Any, planes: Tensor) -> Tensor:
    planes = tower.layer4(tower.layer3(tower.layer2(tower.layer1(tower.stem(planes)))))
    pool = tower.attnpool
    tokens = planes.flatten(2).transpose(1, 2)
    tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], dim=1) + pool.positional_embedding
    # Only the first token's output is used. With one query, the key and value maps can be applied
    # once to the query and the weighted mean, not to every token. The key bias cancels in softmax.
    query = pool.q_proj(tokens[:, 0]).unflatten(-1, (pool.num_heads, -1))
    keys, values = (part.weight.unflatten(0, (pool.num_heads, -1)) for part in (pool.k_proj, pool.v_proj))
    probes = torch.einsum("bhe,hed->bhd", query * query.shape[-1] ** -0.5, keys)
    means = (probes @ tokens.transpose(1, 2)).softmax(-1) @ tokens
    return pool.c_proj(torch.einsum("bhd,hed->bhe", means, values).flatten(1) + pool.v_proj.bias)


def with_offsets(tower: nn.Module, offsets: Mapping[str, Tensor]) -> nn.Module:
    """A copy of a tower with `offsets` added to its weights in fp32. The other weights are shared."""
    replacements: dict[int, Any] = {}
    for name, tensor in tower.state_dict(keep_vars=True).items():
        moved = tensor + offsets[name] if name in offsets else tensor
        is_parameter = isinstance(tensor, nn.Parameter)
        replacements[id(tensor)] = nn.Parameter(moved, requires_grad=False) if is_parameter else moved
    return copy.deepcopy(tower, replacements)


def for_inference(tower: Any) -> nn.Module:
    """A ResNet with batch norm folded into its convolutions. Other towers come back as they are."""
    if not is_resnet(tower):
        return tower
    tower = copy.deepcopy(tower).eval()
    for parent in list(tower.modules()):
        children = list(parent.named_children())
        for (name, layer), (next_name, next_layer) in itertools.pairwise(children):
            if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, next_layer))
                setattr(parent, next_name, nn.Identity())
    return tower.to(memory_format=torch.channels_last)


def last_projection(tower: Any) -> tuple[Tensor, Tensor]:
    """The weight and bias of the linear map that ends the tower."""
    if is_resnet(tower):
        return tower.attnpool.c_proj.weight, tower.attnpool.c_proj.bias

    return tower.proj.T, tower.proj.new_zeros(tower.proj.shape[1])


def without_projection(tower: Any) -> nn.Module:
    tower = copy.deepcopy(tower)
    if is_resnet(tower):
        tower.attnpool.c_proj = nn.Identity()
    else:
        tower.proj = None
    return tower
