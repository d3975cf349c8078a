"""Linear layers in the working precision, by the fastest kernels that the device has."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.models.acceleration import onednn
from awe_spec.models.acceleration.fast_paths import ONEDNN
from awe_spec.models.device import Precision, has_fast_bf16

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

Linear = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Applies a weight and a bias to an input."""


def large_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, for large fp32 operands."""
    if not (inputs.dtype == torch.float32 and ONEDNN.is_on(inputs.device) and onednn.has_wide_vectors()):
        return F.linear(inputs, weight, bias)
    if torch.is_grad_enabled() and (inputs.requires_grad or weight.requires_grad):
        return onednn.differentiable_linear(inputs, weight, bias)
    return onednn.linear(inputs, weight, bias)


def trainable_linear(precision: Precision) -> Linear:
    dtype = DTYPES[precision]
    return lambda inputs, weight, bias: F.linear(inputs.to(dtype), weight.to(dtype), bias.to(dtype))


def frozen_linear(precision: Precision, device: torch.device, differentiable: bool = False) -> Linear:
    """For weights that do not change: each is cast, or packed for the CPU's kernels, only once."""
    dtype = DTYPES[precision]
    packs = ONEDNN.is_on(device) and not differentiable and (precision == "fp32" or has_fast_bf16(device))
    cast: dict[Tensor, Tensor] = {}
    packed: dict[Tensor, Tensor] = {}

    def linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if packs and onednn.is_faster_packed(inputs):
            if weight not in packed:
                packed[weight] = onednn.pack(weight.to(dtype))
            return onednn.linear(inputs.to(dtype), packed[weight], bias)
        if weight not in cast:
            cast[weight] = weight.to(dtype)
        return F.linear(inputs.to(dtype), cast[weight], bias.to(dtype))

    return linear
