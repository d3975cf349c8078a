"""Matrix products in the working precision, by the fastest kernels that the device has."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.models.device import Precision, has_fast_bf16

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

Linear = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Applies a weight and a bias to an input."""

# In fp32, oneDNN's kernels are up to twice as fast as the default MKL ones on AMD processors.
_HAS_ONEDNN = (
    torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()
)


def product(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, for large fp32 operands."""
    if not (_HAS_ONEDNN and inputs.is_cpu and inputs.dtype == torch.float32):
        return F.linear(inputs, weight, bias)
    if torch.is_grad_enabled() and (inputs.requires_grad or weight.requires_grad):
        return F.linear(inputs.to_mkldnn(), weight, bias).to_dense()
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def trainable_linear(precision: Precision) -> Linear:
    dtype = DTYPES[precision]
    return lambda inputs, weight, bias: F.linear(inputs.to(dtype), weight.to(dtype), bias.to(dtype))


def frozen_linear(precision: Precision, device: torch.device, differentiable: bool = False) -> Linear:
    """For weights that do not change: each is cast, or packed for the CPU's kernels, only once."""
    dtype = DTYPES[precision]
    packed = (
        _HAS_ONEDNN
        and device.type == "cpu"
        and not differentiable
        and (precision == "fp32" or has_fast_bf16(device))
    )
    prepared: dict[Tensor, Tensor] = {}

    def linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        if weight not in prepared:
            cast = weight.to(dtype)
            prepared[weight] = torch.ops.mkldnn._reorder_linear_weight(cast, 512) if packed else cast
        if packed:  # this kernel adds the bias in fp32
            return torch.ops.mkldnn._linear_pointwise(
                inputs.to(dtype), prepared[weight], bias, "none", [], ""
            )
        return F.linear(inputs.to(dtype), prepared[weight], bias.to(dtype))

    return linear
