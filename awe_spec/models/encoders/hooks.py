"""The places at which a method may change what a transformer computes."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class Hooks(NamedTuple):
    """Each function is first given the number of its block, counted from 0."""

    tokens: Callable[[int, Tensor, Tensor], Tensor] | None = None
    """From the tokens that enter a block, and each one's position in its sequence, to those that should.

    Block 0 gets them just after the position embeddings. An image's may be added to; a text's only replaced.
    """
    adapter: Callable[[int, Tensor], Tensor] | None = None
    """From the input of a block's attention to what is added to its query, key and value, side by side."""
    norms: Tensor | None = None
    """Gains and biases in place of those of each block's two layer norms, shaped as `layer_norms()` gives."""


NO_HOOKS = Hooks()
