"""CLIP's ResNets, which end in attention pooling."""

import copy
import itertools
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from awe_spec.models.encoders.image import ImageEncoder, area


class ResNetEncoder(ImageEncoder):
    """It stays in fp32 by default, since bf16 costs it about a point of accuracy."""

    has_projection = True
    draws_on_the_cpu = False
    cpu_efficiency = {"fp32": 0.5, "bf16": 0.5}

    @classmethod
    def serves(cls, config: Mapping[str, Any]) -> bool:
        return isinstance(config.get("layers"), list)

    def cost(self) -> tuple[float, int]:
        """Scaled from RN50's."""
        scale = (self.config.get("width", 64) / 64) ** 2 * (0.5 + sum(self.config["layers"]) / 32)
        return 11 * scale * area(self.config.get("image_size", 224)) / 224**2, int(38e6 * scale)

    def _forward(self, tower: Any, planes: Tensor) -> Tensor:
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

    def _for_inference(self, tower: Any) -> Any:
        """With batch norm folded into the convolutions."""
        tower = copy.deepcopy(tower).eval()
        for parent in list(tower.modules()):
            for (name, layer), (next_name, next_layer) in itertools.pairwise(list(parent.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                    setattr(parent, name, fuse_conv_bn_eval(layer, next_layer))
                    setattr(parent, next_name, nn.Identity())
        return tower.to(memory_format=torch.channels_last)

    def last_projection(self) -> tuple[Tensor, Tensor]:
        return self.tower.attnpool.c_proj.weight, self.tower.attnpool.c_proj.bias

    def _without_projection(self) -> Any:
        tower = copy.deepcopy(self.tower)
        tower.attnpool.c_proj = nn.Identity()
        return tower
