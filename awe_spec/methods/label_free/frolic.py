"""Frolic (Zhu et al.): a Gaussian around each class's text, fused with CLIP and freed of label bias."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.core.settings import AnyCase
from awe_spec.methods import Fitted, Given, Size, Work, register
from awe_spec.methods.label_free.label_bias import bias_metrics, estimate_bias
from awe_spec.methods.label_free.transductive import Transductive, confidence, matching_scale


def text_gaussian(features: Tensor, class_vectors: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """The discriminant whose means are the class vectors and whose covariance is what they leave over.

    Images and texts lie in different cones, so that remainder has negative eigenvalues. They are
    set to zero, and `ridge` is added. Without both, accuracy collapses.
    """
    remainder = features.T @ features / len(features) - class_vectors.T @ class_vectors / len(class_vectors)
    values, vectors = (
        each.float().to(features.device) for each in torch.linalg.eigh(remainder.cpu().double())
    )
    weight = class_vectors @ vectors / (values.clamp(min=0) + ridge) @ vectors.T
    return weight, -0.5 * (weight * class_vectors).sum(-1)


@register("frolic")
class Frolic(Transductive):
    """Fits its Gaussians and its bias correction on the unlabelled images."""

    scores: AnyCase[Literal["matched", "sum", "gaussian", "clip"]] = "matched"
    """CLIP's and the Gaussian's at equal confidence, their plain sum, or either alone."""
    debias: bool = True
    ridge: PositiveFloat = 0.1

    def fit(self, given: Given) -> Fitted:
        features = given.unlabelled.features()
        weight, bias, metrics = self._fuse(given, features)
        if self.debias:
            correction = self._bias(given, weight, bias, features)
            bias, metrics = bias - correction, metrics | bias_metrics(correction)
        return Fitted({"weight": weight, "bias": bias - bias.mean()}, metrics)

    def _fuse(self, given: Given, features: Tensor) -> tuple[Tensor, Tensor, dict[str, float]]:
        clip = given.zero_shot_head
        if self.scores == "clip":
            return clip, clip.new_zeros(len(clip)), {}
        weight, bias = text_gaussian(features, given.class_vectors, self.ridge)
        matched = self.scores != "sum"
        scale = (
            matching_scale(F.linear(features, weight, bias), confidence(features @ clip.T))
            if matched
            else given.logit_scale
        )
        metrics = {"gaussian_temperature": 1 / scale}
        if self.scores == "gaussian":
            return scale * weight, scale * bias, metrics
        return (clip + scale * weight) / 2, scale * bias / 2, metrics  # the half restores CLIP's scale

    def _bias(self, given: Given, weight: Tensor, bias: Tensor, features: Tensor) -> Tensor:
        return estimate_bias(F.linear(features, weight, bias))

    def work(self, size: Size) -> Work:
        return super().work(size)._replace(gflop=2e-8 * size.images * size.classes * size.cost.feature_width)


@register("frolic-oracle")
class FrolicOracle(Frolic):
    """Estimates the bias from the validation split's true labels."""

    uses = frozenset({"unlabelled", "val"})

    def _bias(self, given: Given, weight: Tensor, bias: Tensor, features: Tensor) -> Tensor:
        return estimate_bias(F.linear(given.val.features(), weight, bias), given.val.labels)
