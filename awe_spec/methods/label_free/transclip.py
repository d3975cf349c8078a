"""TransCLIP (Zanella et al.), zero-shot: a Gaussian mixture, tied to the text and to near neighbours."""

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.methods import Fitted, Given, Size, Work, register
from awe_spec.methods.label_free.transductive import LabelsThePool

_NEIGHBOURS, _SEED_IMAGES, _ROUNDS, _SWEEPS, _LIKELIHOOD_DIVISOR = 3, 8, 10, 5, 50
_ROWS_AT_ONCE = 1024


@register("transclip")
class TransClip(LabelsThePool):
    """Labels all the unlabelled images jointly."""

    def fit(self, given: Given) -> Fitted:
        x = given.unlabelled.features()
        prior = (x @ given.zero_shot_head.T).log_softmax(-1)
        assigned, (neighbours, weights) = prior.exp(), _nearest(x)
        surest = assigned.topk(min(_SEED_IMAGES, len(x)), dim=0)
        means = F.normalize((surest.values[..., None] * x[surest.indices]).sum(0), dim=-1)
        variance = torch.full_like(x[0], 1 / x.shape[1])
        for _ in range(_ROUNDS + 1):
            # The term in x alone is the same for every class, and cancels.
            fixed = (
                prior
                + (x @ (means / variance).T - 0.5 * (means.square() / variance).sum(-1)) / _LIKELIHOOD_DIVISOR
            )
            for _ in range(_SWEEPS):
                votes = torch.zeros_like(assigned)
                for other, weight in zip(neighbours.T, weights.T[..., None], strict=True):
                    votes.addcmul_(weight, assigned[other]).index_add_(0, other, weight * assigned)
                assigned = (fixed + votes / (2 * _NEIGHBOURS)).softmax(-1)
            sums = assigned.T @ x
            means = F.normalize(sums, dim=-1)
            variance = (
                (x.square().sum(0) - 2 * (sums * means).sum(0) + assigned.sum(0) @ means.square()) / len(x)
            ).clamp(min=1e-8)
        return self.labelled(given.unlabelled, assigned.argmax(-1), len(given.classes))

    def work(self, size: Size) -> Work:
        return Work(
            2e-9 * size.images * size.cost.feature_width * (size.images + 60 * size.classes),
            state_bytes=16 * size.images,
        )


def _nearest(x: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's nearest others, and its cosine with them."""
    found = []
    for start in range(0, len(x), _ROWS_AT_ONCE):
        cosines = x[start : start + _ROWS_AT_ONCE] @ x.T
        cosines.diagonal(start).fill_(-torch.inf)
        found.append(cosines.topk(min(_NEIGHBOURS, len(x) - 1)))
    return torch.cat([each.indices for each in found]), torch.cat([each.values for each in found])
