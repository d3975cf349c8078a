"""Improving a linear classifier with unlabelled images, by letting similar images vote on each other.

In each round every image is scored by the others' present probabilities, in two ways: by a ridge
regression, which sees the shape of whole classes, and by its nearest neighbours, which follow their
outlines. An image never votes for itself, or a lone mistake would confirm itself. Nothing assumes that
the classes are of one size, or that all are present.
"""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Method, Size, State, Work
from awe_spec.methods.label_free.neighbours import Graph, nearest
from awe_spec.methods.standardising import encoder_scales
from awe_spec.models.backbone import Backbone

_TOO_FEW_IMAGES = 64
MOST_IMAGES = 50_000  # finding neighbours takes the square of their number


def trust_in(images: float, too_few: int = _TOO_FEW_IMAGES) -> float:
    """How far votes among so many images count: not at all if too few, and in full from three times that."""
    return min(1.0, max(0.0, (images / too_few - 1) / 2))


class SelfTraining(Method):
    """A method that adds the votes of unlabelled images to a linear head."""

    takes_joined_encoders = True

    regression_weight: NonNegativeFloat = 6.0
    neighbour_weight: NonNegativeFloat = 4.0
    neighbours: Count = 7
    vote_ridge: PositiveFloat = 0.02
    """Of the regression, for each square root of the number of images."""
    rounds: Count = 8

    def self_trained(
        self, head: State, features: Tensor, backbone: Backbone, known: Tensor | None = None
    ) -> State:
        """The head, with what the images add to it. The first of them may have `known` labels."""
        if not (trust := trust_in(len(features))):
            return head
        centre, scales = features.mean(0), encoder_scales(features.var(0, correction=0), backbone)
        x = (features - centre) * scales
        start, (count, classes) = (
            F.linear(features, head["weight"], head.get("bias")),
            (len(x), len(head["weight"])),
        )
        closest, _ = nearest(F.normalize(x, dim=-1), self.neighbours)
        graph = Graph(closest, torch.ones_like(closest, dtype=x.dtype))
        # If a class has hardly more images than an image has neighbours, most of those are of others.
        classes_present = float(torch.special.entr(start.softmax(-1).mean(0)).sum().exp())
        neighbour_weight = self.neighbour_weight * trust_in(count / classes_present, self.neighbours)
        degrees = graph.sums(x.new_ones(count, 1))

        # With these, the regression of any values v on the features is white @ white.T @ v.
        whitening = _whitening(x, self.vote_ridge * count**0.5)
        white = x @ whitening
        own_share = white.square().sum(-1, keepdim=True).clamp(max=0.999)

        # Tensors are changed in place, since at 1,000 classes a new one costs more than its arithmetic.
        votes = torch.zeros_like(start)
        for _ in range(self.rounds):
            probabilities = votes.add_(start).softmax(-1)
            if known is not None:
                probabilities[: len(known)] = F.one_hot(known, classes).float()
            sizes, near = probabilities.mean(0), graph.sums(probabilities).div_(degrees)
            centred = probabilities.sub_(sizes)
            regressed = white @ (white.T @ centred)
            regressed.sub_(centred.mul_(own_share)).div_(1 - own_share)
            # A large class gets large scores, so each is divided by its size, moved halfway to an even one.
            regressed *= 2 / (classes * sizes + 1)
            votes = regressed.mul_(self.regression_weight).add_(near.mul_(neighbour_weight)).mul_(trust)

        # Regressing the votes themselves gives a head that classifies new images one by one.
        added = (votes - votes.mean(0)).T @ white @ whitening.T * scales
        return {
            "weight": head["weight"] + added,
            "bias": head.get("bias", 0) + votes.mean(0) - added @ centre,
        }

    def work(self, size: Size) -> Work:
        images, width = min(size.images, MOST_IMAGES), size.cost.feature_width
        gflop = 2e-9 * images * width * (images + 2 * width + 2 * self.rounds * size.classes)
        return super().work(size)._replace(gflop=gflop)


def _whitening(x: Tensor, ridge: float) -> Tensor:
    """A matrix W for which W W' is the inverse of x' x plus the ridge."""
    identity = torch.eye(x.shape[1], dtype=torch.float64)
    factor = torch.linalg.cholesky((x.T @ x).cpu().double() + ridge * identity)
    return torch.linalg.solve_triangular(factor.T, identity, upper=True).to(x)
