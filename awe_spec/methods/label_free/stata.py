"""StatA (Zanella et al.): TransCLIP whose Gaussians stay near the text for classes with few images."""

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.methods import Fitted, Given, register
from awe_spec.methods.label_free.neighbours import Graph, nearest
from awe_spec.methods.label_free.transclip import (
    LIKELIHOOD_DIVISOR,
    NEIGHBOURS,
    ROUNDS,
    TransClip,
    reassigned,
)


@register("stata")
class StatA(TransClip):
    """Labels all the unlabelled images jointly. Each class has its own mean and diagonal variance."""

    takes_joined_encoders = False  # its Gaussians are anchored at the text

    def fit(self, given: Given) -> Fitted:
        x, texts = given.unlabelled.features(), given.class_vectors
        prior, squares = (x @ given.zero_shot_head.T).log_softmax(-1), x.square()
        assigned, graph = prior.exp(), Graph(*nearest(x, NEIGHBOURS))

        def scatter(means: Tensor, sums: Tensor) -> Tensor:
            """For each class and coordinate, the weighted sum of squared distances from its mean."""
            return assigned.T @ squares - 2 * means * sums + assigned.sum(0)[:, None] * means.square()

        anchor = scatter(texts, assigned.T @ x).sum(0) / len(x)
        means, variances = texts, anchor.expand_as(texts)
        for _ in range(ROUNDS + 1):
            precisions = 1 / variances.clamp(min=1e-10)
            constants = (means.square() * precisions - precisions.log()).sum(-1)
            likelihoods = x @ (means * precisions).T - 0.5 * (squares @ precisions.T + constants)
            assigned = reassigned(assigned, prior + likelihoods / LIKELIHOOD_DIVISOR, graph)
            counts = torch.bincount(assigned.argmax(-1), minlength=len(texts))[:, None]
            trust = counts / (counts + 1)
            sums = assigned.T @ x
            means = F.normalize(torch.lerp(texts, F.normalize(sums, dim=-1), trust), dim=-1)
            own = scatter(means, sums) / assigned.sum(0)[:, None].clamp(min=1e-12)
            variances = torch.lerp(anchor + (texts - means).square(), own, trust)
        return self.labelled(given.unlabelled, assigned.argmax(-1), len(texts))
