"""A linear head on frozen centre-crop features, started at the zero-shot classifier."""

import itertools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.methods import Fitted, Given, Size, Work, register
from awe_spec.methods.few_shot.awe_recipe import AweRecipe
from awe_spec.methods.heads import LinearEndpoint, head_state
from awe_spec.methods.training import full_batches
from awe_spec.models.linear import large_linear
from awe_spec.models.threads import map_on_cores

_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
# Rows are padded to whole vector registers, so every weight meets the same instructions wherever
# its head sits in a stack.
_ALIGNMENT = 32
_WEIGHTS_IN_CACHE = 1 << 16
_GPU_STACK = 8
_ROWS_LOADED_FIRST = 1 << 16


@register("lp")
class LinearProbe(AweRecipe, LinearEndpoint):
    """Trains only a linear head."""

    version = 2
    takes_joined_encoders = True

    lr: PositiveFloat = 0.2

    def fit(self, given: Given) -> Fitted:
        return self.fit_together([given])[0]

    def fit_together(self, givens: Sequence[Given]) -> list[Fitted]:
        start = givens[0].zero_shot_head
        height = max(1, _WEIGHTS_IN_CACHE // start.numel()) if start.is_cpu else _GPU_STACK
        by_size: dict[int, list[int]] = {}
        for index, given in enumerate(givens):
            by_size.setdefault(len(given.shots), []).append(index)
        longest_first = [by_size[size] for size in sorted(by_size, reverse=True)]  # so cores end together
        stacks = [same[i : i + height] for same in longest_first for i in range(0, len(same), height)]
        stopped = threading.Event()

        def load(stack: list[int]) -> tuple[list[int], list[Given], Tensor]:
            # Kernels are chosen by shape. A GPU stack is always full, and no stack is of one,
            # so that a head's weights do not depend on how many are trained with it.
            filled = (stack * height)[: max(len(stack), min(2, height)) if start.is_cpu else height]
            features = {index: givens[index].shots.features() for index in stack}
            return stack, [givens[i] for i in filled], torch.stack([features[i] for i in filled])

        def train(loaded: tuple[list[int], list[Given], Tensor]) -> list[tuple[int, Fitted]]:
            return list(zip(loaded[0], self._train(*loaded[1:], stopped), strict=False))

        fitted: dict[int, Fitted] = {}
        # Loading beside the training fights it for cores, but keeps only a few stacks in memory.
        few = sum(len(given.shots) for given in givens) <= _ROWS_LOADED_FIRST
        loading = list(map(load, stacks)) if few else map(load, stacks)
        for pairs in map_on_cores(train, loading, stopped=stopped) if start.is_cpu else map(train, loading):
            fitted.update(pairs)
            givens[0].monitor.progress(len(fitted) / len(givens))
        return [fitted[index] for index in range(len(givens))]

    def _train(self, givens: list[Given], features: Tensor, stopped: threading.Event) -> list[Fitted]:
        """AdamW on a stack of heads, with the gradient written out: autograd would cost more than it."""
        start = givens[0].zero_shot_head
        heads, count, width = features.shape
        padding = -(width + 1) % _ALIGNMENT
        inputs = F.pad(features, (0, 1 + padding))
        inputs[..., width] = 1  # the bias is one more weight
        labels = torch.stack([given.shots.labels for given in givens])
        weights = F.pad(start, (0, 1 + padding)).repeat(heads, 1, 1)
        mean, square, taken = torch.zeros_like(weights), torch.zeros_like(weights), weights.new_zeros(())
        batch = min(self.batch_size, count)
        minus_one = torch.full((heads, 1, batch), -1.0, device=start.device)
        x, y, picked = inputs[:, :batch].clone(), labels[:, None, :batch].clone(), []
        rows = self._batch_rows(givens, count).to(start.device) if batch < count else None
        gathers = [(inputs.flatten(0, 1), x.flatten(0, 1)), (labels.flatten(), y.flatten())]
        for step in range(self.steps):
            if stopped.is_set():
                return []
            if rows is not None:
                for whole, part in gathers:
                    torch.index_select(whole, 0, rows[step], out=part)
            # As (heads, classes, images): rows of a few classes would not fill a vector register.
            log_probabilities = _products(weights, x).log_softmax(1)
            picked.append(log_probabilities.gather(1, y))
            errors = log_probabilities.softmax(1).scatter_add_(1, y, minus_one)
            gradient = _products(errors, x.mT)  # the batch's sum, which clipping makes a mean
            norm = torch.linalg.vector_norm(gradient, dim=(1, 2), keepdim=True)
            gradient.div_(norm.add_(1e-6 * batch).div_(self.max_grad_norm).clamp_(min=batch))
            tensors: tuple[list[Tensor], ...] = [weights], [gradient], [mean], [square], [], [taken.add_(1)]
            torch._fused_adamw_(*tensors, lr=self.rate(step), weight_decay=self.weight_decay, **_ADAM)
        losses = -torch.cat(picked, 1).cpu().numpy().mean(-1, dtype=np.float64)
        return [
            Fitted(
                head_state(start, head[:, :width], head[:, width]),
                losses=loss.tolist(),
            )
            for head, loss in zip(weights, losses, strict=True)
        ]

    def _batch_rows(self, givens: list[Given], count: int) -> Tensor:
        """For each step, the rows of the stacked features that make up every head's batch."""
        orders = [
            np.stack(list(itertools.islice(full_batches(count, self.batch_size, given.seed), self.steps)))
            for given in givens
        ]
        return torch.from_numpy(
            np.concatenate([order % count + head * count for head, order in enumerate(orders)], axis=1)
        )

    def work(self, size: Size) -> Work:
        weights = size.classes * size.cost.feature_width
        step = weights * (4 * min(self.batch_size, size.images) + 400)
        return Work(1e-9 * self.steps * step, state_bytes=8 * weights)


def _products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T` for each head. A large head trains alone, and has a faster kernel."""
    return large_linear(left[0], right[0])[None] if len(left) == 1 else torch.bmm(left, right.mT)
