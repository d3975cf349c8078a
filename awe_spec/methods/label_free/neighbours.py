"""The graph of each image's nearest others."""

import itertools
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.models.linear import large_linear

_TILE = 2048
_VALUES_IN_CACHE = 1 << 18


def nearest(x: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's nearest others by inner product, and those products, both as (rows, neighbours)."""
    count = min(count, len(x) - 1)
    best = x.new_full((len(x), count), -torch.inf)
    closest = torch.zeros_like(best, dtype=torch.long)

    def offer(rows: slice, products: Tensor, first_column: int) -> None:
        top = products.topk(min(count, products.shape[1]))
        best[rows], kept = torch.cat([best[rows], top.values], 1).topk(count)
        closest[rows] = torch.cat([closest[rows], top.indices + first_column], 1).gather(1, kept)

    # The products are symmetric, so a tile above the diagonal serves its mirror image too.
    tiles = [slice(start, start + _TILE) for start in range(0, len(x), _TILE)]
    for rows, columns in itertools.combinations_with_replacement(tiles, 2):
        products = large_linear(x[rows], x[columns])
        if rows == columns:
            products.fill_diagonal_(-torch.inf)
        else:
            offer(columns, products.T, rows.start)
        offer(rows, products, columns.start)
    return closest, best


class Graph:
    """Weighted edges from each row to its neighbours, made symmetric by adding each edge's reverse."""

    def __init__(self, neighbours: Tensor, weights: Tensor) -> None:
        own = torch.arange(len(neighbours), device=neighbours.device).repeat_interleave(neighbours.shape[1])
        rows, order = torch.cat([own, neighbours.flatten()]).sort(stable=True)
        self._columns = torch.cat([neighbours.flatten(), own])[order]
        self._weights = weights.flatten().repeat(2)[order]
        self._starts = torch.searchsorted(rows, torch.arange(len(neighbours) + 1, device=rows.device))

    def sums(self, values: Tensor) -> Tensor:
        """For each row, the weighted sum of its neighbours' values: (W + W') values."""
        whole = torch.empty_like(values)
        for rows, sums in self.sums_in_parts(values):
            whole[rows] = sums
        return whole

    def sums_in_parts(self, values: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """The same, in parts that stay in a CPU's cache while the caller works on them."""
        at_once = max(1, _VALUES_IN_CACHE // values.shape[1]) if values.is_cpu else len(values)
        for start in range(0, len(values), at_once):
            starts = self._starts[start : start + at_once + 1]
            edges = slice(int(starts[0]), int(starts[-1]))
            sums = F.embedding_bag(
                self._columns[edges],
                values,
                starts[:-1] - edges.start,
                mode="sum",
                per_sample_weights=self._weights[edges],
            )
            yield slice(start, start + at_once), sums
