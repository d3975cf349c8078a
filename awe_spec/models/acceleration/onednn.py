"""Matrix products by oneDNN's kernels, which are up to twice as fast as the default ones on AMD CPUs."""

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.models.acceleration.fast_paths import ONEDNN

_FEW_ROWS = 256


def has_wide_vectors() -> bool:
    """With only AVX2, the default kernels are a tenth faster on large products."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


def is_faster_packed(inputs: Tensor) -> bool:
    """With few rows, as for one image, laying out the weight is much of a product's time."""
    return has_wide_vectors() or inputs.shape[:-1].numel() < _FEW_ROWS


@ONEDNN.blamed()
def pack(weight: Tensor) -> Tensor:
    """A weight that does not change, laid out once as the kernels read it."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, 512)


@ONEDNN.blamed()
def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`F.linear` with no gradient. The weight may be packed, and the bias is added in fp32."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


@ONEDNN.blamed()
def differentiable_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return F.linear(inputs.to_mkldnn(), weight, bias).to_dense()
