"""MTA (Zanella and Ben Ayed): the mode of an image's views, found by a mean shift that discounts outliers."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from awe_spec.methods import Images, State, register
from awe_spec.methods.test_time.views import OneImageAtATime

_NEIGHBOURS, _AFFINITY_WEIGHT, _TEMPERATURE, _ROUNDS, _TOLERANCE = 0.3, 4.0, 0.2, 5, 1e-6


@register("mta")
class Mta(OneImageAtATime):
    """Trains nothing. It classifies the mode in place of the centre crop."""

    views: int = Field(64, ge=2, le=1024)
    """The centre crop and random ones."""

    def logits(self, state: State, images: Images) -> Tensor:
        return mode_of(self.viewed(state, images).features(), state["weight"]) @ state["weight"].T


def mode_of(views: Tensor, head: Tensor) -> Tensor:
    """For unit features of shape (images, views, width), each image's mode."""
    count = views.shape[1]
    distances = torch.cdist(views, views).square().sort(-1).values  # the first is each view's to itself
    nearest = distances[..., 1 : 1 + max(1, int(_NEIGHBOURS * (count - 1)))]
    bandwidths = nearest.mean(-1).clamp(min=1e-6)  # 2 h squared; a flat image's views are all alike
    probabilities = (views @ head.T).softmax(-1)
    affinities = probabilities @ probabilities.mT
    inliers, mode = torch.full_like(bandwidths, 1 / count), views[:, 0]

    def kernel(centre: Tensor) -> Tensor:
        return (-(views - centre[:, None]).square().sum(-1) / bandwidths).exp()

    def reweighted(weights: Tensor) -> Tensor:
        return (
            (closeness + _AFFINITY_WEIGHT * (affinities @ weights[..., None])[..., 0]) / _TEMPERATURE
        ).softmax(-1)

    def shifted(centre: Tensor) -> Tensor:
        return F.normalize(((inliers * kernel(centre))[:, None] @ views)[:, 0], dim=-1, eps=1e-30)

    for _ in range(_ROUNDS):
        closeness = kernel(mode)
        inliers = _settled(reweighted, inliers)
        mode = _settled(shifted, mode)
    return mode


def _settled(step: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Up to five steps. Each row stops by itself, so that it does not depend on the others."""
    moving = torch.ones_like(rows[:, :1], dtype=torch.bool)
    for _ in range(_ROUNDS):
        moved = torch.where(moving, step(rows), rows)
        moving, rows = (moved - rows).norm(dim=-1, keepdim=True) >= _TOLERANCE, moved
    return rows
