"""One pass through open_clip's standard transformer blocks, shared by both towers.

Only the blocks' matrix products run in the working precision. The residual stream and the layer
norms stay in fp32, which keeps bf16 predictions close to fp32's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch.nn.functional as F
from torch import Tensor, nn

from awe_spec.models.encoders.hooks import Hooks
from awe_spec.models.linear import Linear

_ACTIVATIONS_A_TOKEN = 22  # in each block, as a multiple of the width


class Layout(Protocol):
    """How tokens are arranged into sequences, and which one stands for each sequence."""

    def attend(self, qkv: Tensor, heads: int, summary_only: bool) -> Tensor: ...

    def summary(self, tokens: Tensor) -> Tensor: ...

    def positions(self, tokens: Tensor) -> Tensor: ...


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
        tokens = run(block, tokens, layout, own, block is transformer.resblocks[-1])
    return tokens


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
