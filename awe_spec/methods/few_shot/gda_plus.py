"""GDA's model, with a fifth of its views and a weight that needs no search.

The discriminant counts for more the more shots there are, and the more of them zero-shot gets wrong.
"""

import math

import torch
import torch.nn.functional as F
from pydantic import Field

from awe_spec.methods import Features, Fitted, Given, Method, Size, Work, register
from awe_spec.methods.few_shot.gda import spread
from awe_spec.methods.given import Use
from awe_spec.models.preprocess import MILD

# One setting for all datasets, chosen on the validation splits of EuroSAT, Caltech101 and digits.
# The weight's logarithm at one shot when zero-shot gets all right, its rise when zero-shot gets all
# wrong, and the power of k that multiplies it.
_WHEN_RIGHT, _RISE, _GROWTH = -1.0, 4.0, 0.75
_RIDGE = 0.15


@register("gda-plus")
class GdaPlus(Method):
    """A cheaper GDA that sets its own weight."""

    takes_joined_encoders = True
    tuned_on = frozenset({"eurosat", "caltech101", "digits"})

    views: int = Field(2, ge=1, le=1000)
    """Random views of each shot, beside its centre crop."""

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        return {"shots": Features(augmentation=MILD, views=self.views)}

    def fit(self, given: Given) -> Fitted:
        head, labels = given.zero_shot_head.cpu().double(), given.shots.labels.cpu()
        centres, (classes, width) = given.shots.features().cpu().double(), head.shape
        sums, moment = torch.zeros_like(head).index_add_(0, labels, centres), centres.T @ centres
        for view in given.shots.views():
            features = given.shots.features(view).cpu().double()
            sums.index_add_(0, labels, features)
            moment += features.T @ features
        counts = (1 + self.views) * torch.bincount(labels, minlength=classes)
        means, rows = sums / counts[:, None], int(counts.sum())
        covariance = (moment - means.T @ sums) / rows
        # The fewer rows there are for each dimension, the less their covariance is believed.
        ridge = _RIDGE * (1 + width / rows) * (covariance.trace() / width + 1e-9)
        weight = torch.linalg.solve(covariance + ridge * torch.eye(width), means.T).T
        weight, bias = weight - weight.mean(0), -0.5 * (weight * means).sum(-1)

        zero_shot = centres @ head.T
        error = float((zero_shot.argmax(-1) != labels).double().mean())
        odds = math.exp(_WHEN_RIGHT + _RISE * error) * (len(labels) / classes) ** _GROWTH
        share = odds / (1 + odds)
        scale = share * spread(zero_shot) / spread(F.linear(centres, weight, bias))
        return Fitted(
            {
                "weight": ((1 - share) * head + scale * weight).float(),
                "bias": (scale * (bias - bias.mean())).float(),
            },
            {"gaussian_share": share, "zero_shot_error": error},
        )

    def work(self, size: Size) -> Work:
        return super().work(size)._replace(gflop=1.0)
