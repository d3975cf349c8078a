"""Frolic's fusion, with the Gaussians fitted among the images and not around the texts.

It borrows confidence matching from Frolic, image-space class means from TransCLIP, the removal of
each class's mean logit from Allingham et al., and the estimate of class sizes from
expectation-maximisation for label shift. Where a pool shows too little, it stays at zero-shot.
"""

import torch
from torch import Tensor

from awe_spec.methods import Fitted, Given, Size, Work, register
from awe_spec.methods.label_free.transductive import Transductive, confidence, matching_scale

# One setting for all datasets, chosen on EuroSAT's and Caltech101's training and validation images.
_ROUNDS, _COMPONENTS, _RIDGE, _PRIOR_IMAGES, _FULL_VOTE = 8, 160, 2.0, 0.1, 0.3
# Trust rises from none to full over each of these ranges.
_IMAGES, _IMAGES_A_CLASS, _COVERAGE, _SEPARATION = (64, 128), (2, 6), (0.35, 0.55), (3.25, 4.5)
# The weights of the Gaussian, of class sizes and of label bias, at the two ends of a range of
# coverage. When classes are missing, a class that is seldom predicted is rare, not unfavoured.
_EVEN, _WHEN_UNEVEN, _WHEN_EVEN = (0.82, 0.95), (0.7, 0.6, 0.0), (1.3, 0.2, 0.4)


@register("frolic-plus")
class FrolicPlus(Transductive):
    """Frolic, with class means estimated from the unlabelled images."""

    version = 2
    takes_joined_encoders = True
    tuned_on = frozenset({"eurosat", "caltech101"})

    def fit(self, given: Given) -> Fitted:
        features, head = given.unlabelled.features(), given.zero_shot_head
        logits = clip = features @ head.T
        predicted = clip.softmax(-1).mean(0)
        # A class counts as covered once it gets half of an even share.
        coverage = float((2 * len(head) * predicted).clamp(max=1).mean())
        a_class = len(features) / float(torch.special.entr(predicted).sum().exp())
        trust = (
            _ramp(len(features), *_IMAGES) * _ramp(a_class, *_IMAGES_A_CLASS) * _ramp(coverage, *_COVERAGE)
        )
        centre, axes = _principal_axes(features)
        x, target = (features - centre) @ axes, confidence(clip)
        if not trust or not x.square().sum() > 1e-9:
            return Fitted({"weight": head}, {"trust": 0.0, "coverage": coverage})
        gaussian_weight, size_weight, bias_weight = (
            low + _ramp(coverage, *_EVEN) * (high - low)
            for low, high in zip(_WHEN_UNEVEN, _WHEN_EVEN, strict=True)
        )
        for _ in range(_ROUNDS):
            shares = logits.softmax(-1)
            counts, whitening = shares.sum(0), _whitening(x, shares, features.shape[1])
            white = x @ whitening
            sums = shares.T @ white
            gaussian = _scores_without_own_vote(white, shares, sums, counts)
            scale = gaussian_weight * min(1.0, matching_scale(gaussian, target))
            offsets = size_weight * counts.log1p() - bias_weight * _label_bias(clip, shares, counts)
            logits = clip + trust * (scale * gaussian + offsets)
        # Any cloud can be cut into classes. Their means then lie close together, unlike real ones.
        separation = float((shares * gaussian).sum() / len(x))
        trust *= _ramp(separation, *_SEPARATION)
        means = sums / (counts + _PRIOR_IMAGES)[:, None]
        weight = means @ (axes @ whitening).T
        bias = scale * (-weight @ centre - 0.5 * means.square().sum(-1)) + offsets
        return Fitted(
            {"weight": head + trust * scale * weight, "bias": trust * bias},
            {
                "trust": trust,
                "coverage": coverage,
                "separation": separation,
                "gaussian_temperature": 1 / scale,
            },
        )

    def work(self, size: Size) -> Work:
        return super().work(size)._replace(gflop=2e-8 * size.images * size.classes * size.cost.feature_width)


def _ramp(value: float, low: float, high: float) -> float:
    return min(1.0, max(0.0, (value - low) / (high - low)))


def _label_bias(clip: Tensor, shares: Tensor, counts: Tensor) -> Tensor:
    """Each class's mean logit, with images weighted so that a large class counts little more than others."""
    votes = shares @ (1 / (counts + _FULL_VOTE * counts.mean()))
    means = votes @ clip / votes.sum()
    return means - means.mean()


def _principal_axes(features: Tensor) -> tuple[Tensor, Tensor]:
    centred = features - features.mean(0)
    axes = torch.linalg.eigh((centred.T @ centred).cpu().double()).eigenvectors
    return features.mean(0), axes[:, -min(_COMPONENTS, len(features)) :].float().to(features.device)


def _whitening(x: Tensor, shares: Tensor, width: int) -> Tensor:
    """The map under which the classes' pooled covariance, with a ridge, is the identity."""
    sums = shares.T @ x
    within = ((x.T @ x - (sums / (shares.sum(0)[:, None] + 1e-6)).T @ sums) / len(x)).cpu().double()
    values, vectors = torch.linalg.eigh(within)
    values = values.clamp(min=0)
    return (vectors / (values + _RIDGE * values.sum() / width + 1e-8).sqrt()).float().to(x.device)


def _scores_without_own_vote(white: Tensor, shares: Tensor, sums: Tensor, counts: Tensor) -> Tensor:
    """Each image against class means that leave it out. Otherwise a lone mistake confirms itself."""
    products, own = white @ sums.T, shares * white.square().sum(-1, keepdim=True)
    others = counts - shares + _PRIOR_IMAGES
    return (products - own) / others - 0.5 * (
        sums.square().sum(-1) - shares * (2 * products - own)
    ) / others.square()
