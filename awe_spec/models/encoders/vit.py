"""Vision transformers with open_clip's standard blocks, read at the class token."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from awe_spec.models.acceleration.compilation import compiled, worth_compiling
from awe_spec.models.acceleration.fast_paths import COMPILED_BLOCKS
from awe_spec.models.encoders.bare import as_clip_vit
from awe_spec.models.encoders.hooks import NO_HOOKS, Hooks
from awe_spec.models.encoders.image import COPIES_OF_THE_WEIGHTS, ImageEncoder, TrainableTower
from awe_spec.models.encoders.transformer import (
    RunBlock,
    WholeSequences,
    activation_bytes,
    hooked_tokens,
    layer_norms,
    patch_tokens,
    run_block,
    run_blocks,
)
from awe_spec.models.linear import Linear, frozen_linear, trainable_linear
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
    block_inputs: Callable[[Tensor, Hooks, int], Tensor]
    """The tokens that enter so many of the first blocks, as (blocks, images, tokens, width)."""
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

    def bare(self, weights: Callable[[], Any], quick_gelu: bool) -> Any:
        if not self.config.keys() <= _CLIPS_OWN:
            return None
        size = self.preprocess.height, self.preprocess.width
        return as_clip_vit(weights(), size, self.config.get("head_width"), quick_gelu)

    def layer_norms(self) -> Tensor:
        """A copy of the gains and biases in its blocks, to train and pass as the hook `norms`."""
        return layer_norms(self.tower.transformer)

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

        def block_inputs(pixels: Tensor, hooks: Hooks, count: int) -> Tensor:
            inputs, layout = [_first_tokens(tower, pixels, hooks)], WholeSequences()
            for number, block in enumerate(tower.transformer.resblocks[: count - 1], 1):
                inputs.append(
                    hooked_tokens(hooks, number, run(block, inputs[-1], layout, linear, False), layout)
                )
            return torch.stack(inputs)

        return HookedTower(
            lambda pixels, hooks: encode_vit(tower, pixels, linear, run, hooks), block_inputs, large
        )

    def adapter_offsets(self, matrices: Tensor) -> dict[str, Tensor]:
        """A linear adapter, of shape (blocks, 3 * width, width), in the form that `adapted` takes."""
        return {
            f"transformer.resblocks.{block}.attn.in_proj_weight": each for block, each in enumerate(matrices)
        }


def encode_vit(tower: Any, pixels: Tensor, linear: Linear, run: RunBlock, hooks: Hooks = NO_HOOKS) -> Tensor:
    """Features in fp32, not normalised, of normalised channels-last pixels."""
    tokens = _first_tokens(tower, pixels, hooks)
    pooled = tower.ln_post(run_blocks(tower.transformer, tokens, WholeSequences(), linear, run, hooks))
    return pooled if tower.proj is None else pooled @ tower.proj


def _first_tokens(tower: Any, pixels: Tensor, hooks: Hooks) -> Tensor:
    patches = patch_tokens(pixels, tower.conv1, tower.grid_size)
    tokens = torch.cat([tower.class_embedding.expand(len(pixels), 1, -1), patches], dim=1)
    return tower.ln_pre(hooked_tokens(hooks, 0, tokens + tower.positional_embedding, WholeSequences()))
