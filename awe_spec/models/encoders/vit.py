"""Vision transformers with open_clip's standard blocks, read at the class token."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from awe_spec.models.acceleration.compilation import compiled, worth_compiling
from awe_spec.models.acceleration.fast_paths import COMPILED_BLOCKS
from awe_spec.models.encoders.hooks import NO_HOOKS, Hooks
from awe_spec.models.encoders.image import COPIES_OF_THE_WEIGHTS, ImageEncoder, TrainableTower
from awe_spec.models.encoders.transformer import (
    RunBlock,
    activation_bytes,
    attend,
    hooked_tokens,
    run_block,
    run_blocks,
)
from awe_spec.models.linear import Linear, frozen_linear, large_linear, trainable_linear
from awe_spec.models.memory import bytes_of, must_recompute, room_for_activations
from awe_spec.models.recomputation import recomputed

_CLIPS_OWN = {"image_size", "layers", "width", "head_width", "patch_size", "mlp_ratio"}
# These leave the blocks standard and the class token in charge.
_VARIATIONS = {
    "ls_init_value",
    "no_ln_pre",
    "pos_embed_type",
    "final_ln_after_pool",
    "norm_kwargs",
    "act_kwargs",
}


class HookedTower(NamedTuple):
    """The frozen tower, set up so that gradients reach its hooks."""

    encode: Callable[[Tensor, Hooks], Tensor]
    recomputes: bool
    """Whether it computes its activations twice to save memory, and so cannot be in a CUDA graph."""


class VitEncoder(ImageEncoder):
    """CLIP's ViTs. Only the class token goes through the last block."""

    has_hooks = has_projection = True
    draws_on_the_cpu = False

    @classmethod
    def serves(cls, config: Mapping[str, Any]) -> bool:
        known = config.keys() <= _CLIPS_OWN | _VARIATIONS
        return known and "patch_size" in config and not isinstance(config.get("layers"), list)

    @classmethod
    def suits_bf16(cls, config: Mapping[str, Any]) -> bool:
        return config.keys() <= _CLIPS_OWN

    @property
    def shape(self) -> tuple[int, int]:
        """The number of blocks, and the width of a token."""
        return len(self.tower.transformer.resblocks), self.tower.transformer.width

    def encode(self, tower: Any, pixels: Tensor, linear: Linear, hooks: Hooks = NO_HOOKS) -> Tensor:
        return encode_vit(tower, pixels, linear, run_block, hooks)

    def last_projection(self) -> tuple[Tensor, Tensor]:
        return self.tower.proj.T, self.tower.proj.new_zeros(self.tower.proj.shape[1])

    def _without_projection(self) -> Any:
        tower = copy.deepcopy(self.tower)
        tower.proj = None
        return tower

    def activation_bytes(self) -> int:
        """What a training step keeps for one image."""
        tokens = len(self.tower.positional_embedding)
        return activation_bytes(self.tower.transformer, tokens, tokens**2)

    def trainable(self, batch_size: int, steps: int) -> TrainableTower:
        tower = copy.deepcopy(self.tower).requires_grad_(True).train()
        # Blocks are alike, so compiling one serves them all, and takes seconds where a tower takes minutes.
        fused = worth_compiling(COMPILED_BLOCKS, self.device, steps)
        run = compiled(run_block, COMPILED_BLOCKS, dynamic=False) if fused else run_block
        encode = partial(encode_vit, tower, linear=trainable_linear(self.precision), run=run)
        room = room_for_activations(self.device, COPIES_OF_THE_WEIGHTS * bytes_of(tower))
        return TrainableTower(tower, encode, max(1, room // self.activation_bytes()))

    def hooked(self, batch_size: int) -> HookedTower:
        """For training hooks. It keeps to half the room, since the text tower may be hooked too."""
        large = must_recompute(
            2 * batch_size * self.activation_bytes(), self.device, 2 * bytes_of(self.tower)
        )
        run = recomputed(run_block, random=True) if large else run_block
        tower, linear = self.tower, frozen_linear(self.precision, self.device, differentiable=True)
        return HookedTower(lambda pixels, hooks: encode_vit(tower, pixels, linear, run, hooks), large)

    def adapter_offsets(self, matrices: Tensor) -> dict[str, Tensor]:
        """A linear adapter, of shape (blocks, 3 * width, width), in the form that `adapted` takes."""
        return {
            f"transformer.resblocks.{block}.attn.in_proj_weight": each for block, each in enumerate(matrices)
        }


class _WholeSequences:
    """One sequence for each image, summarised by its class token."""

    def attend(self, qkv: Tensor, heads: int, summary_only: bool) -> Tensor:
        query, key, value = qkv.chunk(3, dim=-1)
        if summary_only:
            return attend(query[:, :1], key, value, heads)[:, 0]
        return attend(query, key, value, heads)

    def summary(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]

    def positions(self, tokens: Tensor) -> Tensor:
        return torch.arange(tokens.shape[1], device=tokens.device)


def encode_vit(tower: Any, pixels: Tensor, linear: Linear, run: RunBlock, hooks: Hooks = NO_HOOKS) -> Tensor:
    """Features in fp32, not normalised, of normalised channels-last pixels."""
    (rows, columns), (height, width), layout = tower.grid_size, tower.patch_size, _WholeSequences()
    grid = pixels[:, : rows * height, : columns * width].reshape(-1, rows, height, columns, width * 3)
    patches = grid.transpose(2, 3).reshape(len(pixels), rows * columns, -1)
    # In fp32: bf16 here flips predictions.
    tokens = large_linear(patches, tower.conv1.weight.permute(0, 2, 3, 1).flatten(1))
    tokens = torch.cat([tower.class_embedding.expand(len(pixels), 1, -1), tokens], dim=1)
    tokens = tower.ln_pre(hooked_tokens(hooks, 0, tokens + tower.positional_embedding, layout))
    pooled = tower.ln_post(run_blocks(tower.transformer, tokens, layout, linear, run, hooks))
    return pooled if tower.proj is None else pooled @ tower.proj
