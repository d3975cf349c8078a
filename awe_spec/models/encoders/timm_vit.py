"""timm's plain vision transformers, which include DINOv2 and SigLIP's image tower."""

import re
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from torch import Tensor

from awe_spec.models.encoders.bare import as_dinov2
from awe_spec.models.encoders.hooks import NO_HOOKS, Hooks
from awe_spec.models.encoders.image import ImageEncoder
from awe_spec.models.encoders.transformer import WholeSequences, patch_tokens, run_block
from awe_spec.models.linear import Linear

_PLAIN = re.compile(r"vit_(tiny|small|base|large|so400m)_patch\d+_((reg4_)?dinov2|(siglip_)?\d+)")


class TimmVitEncoder(ImageEncoder):
    """Its blocks compute what CLIP's do, so they take the same path, with an fp32 residual stream."""

    draws_on_the_cpu = False

    @classmethod
    def serves(cls, config: Mapping[str, Any]) -> bool:
        drops = config.get("timm_drop") or config.get("timm_drop_path") or config.get("patch_dropout")
        return bool(_PLAIN.fullmatch(config.get("timm_model_name") or "")) and not drops

    @classmethod
    def suits_bf16(cls, config: Mapping[str, Any]) -> bool:
        return True

    def bare(self, weights: Callable[[], Any], quick_gelu: bool) -> Any:
        # open_clip's wrapper, which has no `timm_options`, adds layers of its own.
        if "timm_options" not in self.config or not self.config["timm_model_name"].endswith("14_dinov2"):
            return None
        return as_dinov2(weights(), (self.preprocess.height, self.preprocess.width))

    def encode(self, tower: Any, pixels: Tensor, linear: Linear, hooks: Hooks = NO_HOOKS) -> Tensor:
        # open_clip wraps the model as a trunk, and puts a head of its own on it.
        trunk, layout = getattr(tower, "trunk", tower), WholeSequences()
        tokens = patch_tokens(pixels, trunk.patch_embed.proj, trunk.patch_embed.grid_size)
        tokens = trunk.norm_pre(trunk._pos_embed(tokens))
        class_token_only = trunk.global_pool == "token"
        for block in trunk.blocks:
            last = class_token_only and block is trunk.blocks[-1]
            tokens = run_block(_in_open_clips_terms(block), tokens, layout, linear, last)
        features = trunk.forward_head(trunk.norm(tokens[:, None] if class_token_only else tokens))
        return features if trunk is tower else tower.head(features)


def _in_open_clips_terms(block: Any) -> SimpleNamespace:
    attention, mlp = block.attn, block.mlp
    return SimpleNamespace(
        ln_1=block.norm1,
        attn=SimpleNamespace(
            in_proj_weight=attention.qkv.weight,
            in_proj_bias=attention.qkv.bias,
            num_heads=attention.num_heads,
            out_proj=attention.proj,
        ),
        ls_1=block.ls1,
        ln_2=block.norm2,
        mlp=SimpleNamespace(c_fc=mlp.fc1, gelu=mlp.act, c_proj=mlp.fc2),
        ls_2=block.ls2,
    )
