"""TransCLIP (Zanella et al.), zero-shot: a Gaussian mixture, tied to the text and to near neighbours."""

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.methods import Fitted, Given, Size, Work, register
from awe_spec.methods.label_free.neighbours import Graph, nearest
from awe_spec.methods.label_free.transductive import LabelsThePool
from awe_spec.models.linear import large_linear

NEIGHBOURS, ROUNDS, LIKELIHOOD_DIVISOR = 3, 10, 50
_SEED_IMAGES, _SWEEPS = 8, 5


@register("transclip")
class TransClip(LabelsThePool):
    """Labels all the unlabelled images jointly."""

    takes_joined_encoders = True

    def fit(self, given: Given) -> Fitted:
        x = given.unlabelled.features()
        prior = (x @ given.zero_shot_head.T).log_softmax(-1)
        assigned, graph = prior.exp(), Graph(*nearest(x, NEIGHBOURS))
        surest = assigned.topk(min(_SEED_IMAGES, len(x)), dim=0)
        means = F.normalize((surest.values[..., None] * x[surest.indices]).sum(0), dim=-1)
        variance, squares = torch.full_like(x[0], 1 / x.shape[1]), x.square().sum(0)
        for _ in range(ROUNDS + 1):
            # The term in x alone is the same for every class, and cancels.
            scaled = means / variance / LIKELIHOOD_DIVISOR
            fixed = large_linear(x, scaled, -0.5 * (scaled * means).sum(-1)).add_(prior)
            assigned = reassigned(assigned, fixed, graph)
            sums = assigned.T @ x
            means = F.normalize(sums, dim=-1)
            variance = (
                (squares - 2 * (sums * means).sum(0) + assigned.sum(0) @ means.square()) / len(x)
            ).clamp(min=1e-8)
        return self.labelled(given.unlabelled, assigned.argmax(-1), len(given.classes))

    def work(self, size: Size) -> Work:
        return Work(
            2e-9 * size.images * size.cost.feature_width * (size.images + 60 * size.classes),
            state_bytes=16 * size.images,
        )


def reassigned(assigned: Tensor, log_odds: Tensor, graph: Graph) -> Tensor:
    """Five sweeps that lean each image's probabilities towards its neighbours'. It overwrites `assigned`."""
    spare = torch.empty_like(assigned)
    for _ in range(_SWEEPS):
        for rows, sums in graph.sums_in_parts(assigned):
            torch.softmax(sums.div_(2 * NEIGHBOURS).add_(log_odds[rows]), -1, out=spare[rows])
        assigned, spare = spare, assigned
    return assigned
