"""The graph of each image's nearest others."""

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.methods.training import LOGITS_AT_ONCE
from awe_spec.models.linear import large_linear


def nearest(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's nearest others by inner product, and those products, both as (rows, neighbours)."""
    found, at_once = [], max(1, LOGITS_AT_ONCE // len(x))
    for start in range(0, len(x), at_once):
        products = large_linear(x[start : start + at_once], x)
        products.diagonal(start).fill_(-torch.inf)
        found.append(products.topk(min(count, len(x) - 1)))
    return torch.cat([each.indices for each in found]), torch.cat([each.values for each in found])


class Graph:
    """Weighted edges from each row to its neighbours, made symmetric by adding each edge's reverse."""

    def __init__(self, neighbours: Tensor, weights: Tensor) -> None:
        own = torch.arange(len(neighbours), device=neighbours.device).repeat_interleave(neighbours.shape[1])
        rows, order = torch.cat([own, neighbours.flatten()]).sort(stable=True)
        self._columns = torch.cat([neighbours.flatten(), own])[order]
        self._weights = weights.flatten().repeat(2)[order]
        self._starts = torch.searchsorted(rows, torch.arange(len(neighbours), device=rows.device))

    def sums(self, values: Tensor) -> Tensor:
        """For each row, the weighted sum of its neighbours' values: (W + W') values."""
        return F.embedding_bag(
            self._columns, values, self._starts, mode="sum", per_sample_weights=self._weights
        )
