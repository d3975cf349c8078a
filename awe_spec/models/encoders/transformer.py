"""One pass through standard transformer blocks, shared by image and text towers.

Only the blocks' matrix products run in the working precision. The residual stream and the layer
norms stay in fp32, which keeps bf16 predictions close to fp32's.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from awe_spec.models.encoders.hooks import Hooks
from awe_spec.models.linear import Linear, large_linear

_ACTIVATIONS_A_TOKEN = 22  # in each block, as a multiple of the width


class Layout(Protocol):
    """How tokens are arranged into sequences, and which one stands for each sequence."""

    def attend(self, qkv: Tensor, heads: int, summary_only: bool) -> Tensor: ...

    def summary(self, tokens: Tensor) -> Tensor: ...

    def positions(self, tokens: Tensor) -> Tensor: ...


class WholeSequences:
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


def patch_tokens(pixels: Tensor, convolution: Any, grid: tuple[int, int]) -> Tensor:
    """A patch embedding of channels-last pixels, as one matrix product. In bf16 it would flip predictions."""
    (rows, columns), (height, width) = grid, convolution.kernel_size
    cut = pixels[:, : rows * height, : columns * width].reshape(-1, rows, height, columns, width * 3)
    patches = cut.transpose(2, 3).reshape(len(pixels), rows * columns, -1)
    return large_linear(patches, convolution.weight.permute(0, 2, 3, 1).flatten(1), convolution.bias)


def activation_bytes(transformer: Any, tokens: int, pairs: int) -> int:
    """At most what a training step keeps, for so many tokens and pairs of them that attention scores."""
    block = transformer.resblocks[0]
    floats = _ACTIVATIONS_A_TOKEN * transformer.width * tokens + block.attn.num_heads * pairs
    return 4 * len(transformer.resblocks) * floats


def run_block(block: Any, tokens: Tensor, layout: Layout, linear: Linear, last: bool) -> Tensor:
    attention, mlp = block.attn, block.mlp
    qkv = linear(block.ln_1(tokens), attention.in_proj_weight, attention.in_proj_bias)
    mixed = layout.attend(qkv, attention.num_heads, last)
    if last:
        tokens = layout.summary(tokens)
    tokens = tokens + block.ls_1(linear(mixed, attention.out_proj.weight, attention.out_proj.bias))
    hidden = linear(block.ln_2(tokens), mlp.c_fc.weight, mlp.c_fc.bias)
    return tokens + block.ls_2(linear(_activate(mlp.gelu, hidden), mlp.c_proj.weight, mlp.c_proj.bias))


RunBlock = Callable[[Any, Tensor, Layout, Linear, bool], Tensor]
"""`run_block`, or a copy that is compiled or recomputes."""


def run_blocks(
    transformer: Any, tokens: Tensor, layout: Layout, linear: Linear, run: RunBlock, hooks: Hooks
) -> Tensor:
    """Each sequence's summary token after the last block, which skips all other tokens."""
    for number, block in enumerate(transformer.resblocks):
        if number:  # the encoder calls the first hook, which comes before its own first layer norm
            tokens = hooked_tokens(hooks, number, tokens, layout)
        own = _adapted(linear, block, partial(hooks.adapter, number)) if hooks.adapter else linear
        normed = block if hooks.norms is None else _with_norms(block, hooks.norms[number])
        tokens = run(normed, tokens, layout, own, block is transformer.resblocks[-1])
    return tokens


def layer_norms(transformer: Any) -> Tensor:
    """A copy of the blocks' layer norms, of shape (blocks, two norms, gain and bias, width)."""
    norms = [norm for block in transformer.resblocks for norm in (block.ln_1, block.ln_2)]
    return torch.stack([torch.stack([norm.weight, norm.bias]) for norm in norms]).unflatten(0, (-1, 2))


def _with_norms(block: Any, norms: Tensor) -> SimpleNamespace:
    def replaced(own: nn.LayerNorm, gain: Tensor, bias: Tensor) -> Callable[[Tensor], Tensor]:
        return lambda tokens: F.layer_norm(tokens, gain.shape, gain, bias, own.eps)

    new = {"ln_1": replaced(block.ln_1, *norms[0]), "ln_2": replaced(block.ln_2, *norms[1])}
    return SimpleNamespace(**dict(block.named_children()) | new)


def hooked_tokens(hooks: Hooks, block: int, tokens: Tensor, layout: Layout) -> Tensor:
    return hooks.tokens(block, tokens, layout.positions(tokens)) if hooks.tokens else tokens


def _adapted(linear: Linear, block: Any, adapter: Callable[[Tensor], Tensor]) -> Linear:
    def adapted(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        outputs = linear(inputs, weight, bias)
        return outputs + adapter(inputs).to(outputs.dtype) if weight is block.attn.in_proj_weight else outputs

    return adapted


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    """Multi-head attention over (sequences, tokens, width). `mask` is added to the scores."""
    query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    if query.is_cpu and query.requires_grad:  # the CPU's fused kernel has a slow backward pass
        scores = (query @ key.transpose(-1, -2)).float() * query.shape[-1] ** -0.5
        mixed = (scores if mask is None else scores + mask).softmax(-1).to(value.dtype) @ value
    else:
        mixed = F.scaled_dot_product_attention(
            query, key, value, None if mask is None else mask.to(query.dtype)
        )
    return mixed.transpose(1, 2).flatten(2)


def _activate(activation: nn.Module, hidden: Tensor) -> Tensor:
    if type(activation).__name__ != "QuickGELU":
        return activation(hidden)
    # The same function as x sigmoid(1.702 x), with fewer passes over memory and fewer copies kept.
    return F.silu(hidden.mul_(1.702), inplace=not hidden.requires_grad).div_(1.702)
