"""This project's default for labelled photos: a linear discriminant of the shots, plus the text.

The discriminant is ridge regression on one-hot labels, which has a closed form. The text counts for as
much as it has shown that it knows: its weight grows with the correlation between its scores and the
shots' labels. So class names that the model cannot read count for nothing.
"""

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from awe_spec.methods import Features, Fitted, Given, Method, Size, Work, register
from awe_spec.methods.given import Use
from awe_spec.methods.standardising import encoder_scales
from awe_spec.models.preprocess import MILD

# A correlation from very few shots is pulled towards a usual one, as if by this many further shots.
_USUAL_CORRELATION, _IMAGINED_SHOTS = 0.5, 2
_LOGIT_SCALE = 2.5  # it changes no prediction, and makes the probabilities about right
_ROWS_AT_ONCE = 4096


@register("gda-plus")
class GdaPlus(Method):
    """Trains nothing and searches nothing. Every class counts the same, however many shots it has."""

    version = 2
    takes_joined_encoders = True
    tuned_on = frozenset({"caltech101", "digits", "dtd", "eurosat", "flowers102"})

    views: int = Field(2, ge=0, le=1000)
    """Random views of each shot. Together they count as much as its centre crop."""
    ridge: PositiveFloat = 0.03
    """For each square root of the number of shots, with features scaled to a total variance of 1."""
    text_weight: NonNegativeFloat = 0.9

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        return {"shots": Features(augmentation=MILD, views=self.views)}

    def fit(self, given: Given) -> Fitted:
        classes = len(given.classes)
        counts = torch.bincount(given.shots.labels.cpu(), minlength=classes).double()
        shots = classes / float((1 / counts).mean())  # what so many uneven classes are worth
        means, moment = self._moments(given, counts)
        centre = means.mean(0)
        covariance = moment - centre.outer(centre)
        penalty = self.ridge / shots**0.5 / encoder_scales(covariance.diagonal(), given.backbone).square()

        # Labels and text scores are both centred over the classes and scaled to a variance of 1.
        with_labels = (means - centre) / (classes - 1) ** 0.5  # the features' covariance with the labels
        text = given.class_vectors.cpu().double()
        text = text - text.mean(0)
        text /= (text @ covariance * text).sum(-1).mean().clamp(min=1e-12).sqrt()
        regressed = torch.linalg.solve(
            covariance + penalty.diag(), torch.cat([with_labels, text @ covariance]).T
        )
        discriminant, explained_text = regressed.T.chunk(2)

        # Regression gives lower scores to a class with few shots, by about n / (n + 1). This undoes that.
        boost = (counts / (counts + 1)).mean() * (counts + 1) / counts
        weight = boost[:, None] * discriminant
        bias = boost / (classes - 1) ** 0.5 - weight @ centre

        seen = float((with_labels * text).sum(-1).mean())
        correlation = max(
            0, (shots * seen + _IMAGINED_SHOTS * _USUAL_CORRELATION) / (shots + _IMAGINED_SHOTS)
        )
        # Names matter more among many classes, and less beside more shots or more encoders.
        need = classes**0.6 / (shots / classes) ** 0.25 / len(given.backbone.parts) ** 0.5
        share = self.text_weight * need * correlation**2
        # Half of what the shots already explain of the text's scores is taken out, so as not to count twice.
        weight = weight + share * (text - explained_text / 2)
        bias = bias - share * (text - explained_text) @ centre / 2
        return Fitted(
            {"weight": _LOGIT_SCALE * weight.float(), "bias": _LOGIT_SCALE * (bias - bias.mean()).float()},
            {"text_correlation": seen, "text_share": share},
        )

    def _moments(self, given: Given, counts: Tensor) -> tuple[Tensor, Tensor]:
        """Each class's mean feature, and the second moment of all with every class weighted the same."""
        labels, width = given.shots.labels.cpu(), given.class_vectors.shape[1]
        means, moment = (torch.zeros(rows, width, dtype=torch.float64) for rows in (len(counts), width))
        for view in (None, *given.shots.views()):
            share = 1 if not self.views else 0.5 / self.views if view else 0.5
            features = given.shots.features(view).cpu()
            for x, y in zip(features.split(_ROWS_AT_ONCE), labels.split(_ROWS_AT_ONCE), strict=True):
                weighted = x * (share / counts[y, None])
                means.index_add_(0, y, weighted)
                moment += weighted.T @ x.double() / len(counts)
        return means, moment

    def work(self, size: Size) -> Work:
        return (
            super()
            .work(size)
            ._replace(gflop=1 + 4e-9 * (1 + self.views) * size.images * size.cost.feature_width**2)
        )
