"""GDA (Wang et al.): zero-shot logits plus a Gaussian discriminant of the shots' views."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from awe_spec.methods import Features, Fitted, Given, Size, Work, register
from awe_spec.methods.given import Use
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.models.preprocess import MILD

_WEIGHTS = torch.logspace(-4, 2, 7, dtype=torch.float64)
_FOLDS = 4


@register("gda")
class Gda(HasOfficialSetting):
    """Adds a Gaussian classifier of the shots to zero-shot, with no training."""

    version = 2
    takes_joined_encoders = True

    views: int = Field(10, ge=2, le=1000)
    """At one shot, all the scatter comes from these."""

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        # The centre crops score the Gaussian's weight, unless the validation split does.
        return {"shots": Features(centre=not self.official, augmentation=MILD, views=self.views)}

    def fit(self, given: Given) -> Fitted:
        shots, head = given.shots, given.zero_shot_head.cpu().double()
        labels = shots.labels.cpu()
        fold = _ranks(labels) % _FOLDS
        sums, moments, counts = self._statistics(given, labels, fold)

        def discriminant(folds: Tensor) -> tuple[Tensor, Tensor]:
            return _discriminant(sums[folds].sum(0), moments[folds].sum(0), counts[folds].sum(0))

        every = torch.arange(_FOLDS)
        weight, bias = discriminant(every)
        features = (given.val if self.official else shots).features().cpu().double()
        zero_shot, gaussian = features @ head.T, F.linear(features, weight, bias)
        if self.official:
            scores = _correct(zero_shot, gaussian, given.val.labels.cpu())
        elif shots.k > 1:
            held_out = torch.empty_like(gaussian)
            for out in fold.unique():
                # Fewer shots have less scatter and so larger logits, for which a smaller weight would win.
                logits = F.linear(features, *discriminant(every != out))
                held_out[fold == out] = logits[fold == out] * _spread(gaussian) / _spread(logits)
            scores = _correct(zero_shot, held_out, labels)
        else:  # nothing can be held out, so let the two kinds of logits vary about as much
            scores = -(_WEIGHTS * _spread(gaussian) / _spread(zero_shot)).log().abs()
        best = float(_WEIGHTS[scores.argmax()])
        return Fitted(
            {"weight": (head + best * weight).float(), "bias": (best * (bias - bias.mean())).float()},
            {"gaussian_weight": best},
        )

    def _statistics(self, given: Given, labels: Tensor, fold: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each fold: the classes' sums, the second moment and the classes' counts."""
        classes, width = given.class_vectors.shape
        sums, moments = (torch.zeros(_FOLDS, rows, width, dtype=torch.float64) for rows in (classes, width))
        for view in given.shots.views():
            features = given.shots.features(view).cpu().double()
            sums.index_put_((fold, labels), features, accumulate=True)
            for each in range(_FOLDS):
                moments[each] += features[fold == each].T @ features[fold == each]
        return (
            sums,
            moments,
            self.views
            * torch.bincount(fold * classes + labels, minlength=_FOLDS * classes).view(_FOLDS, classes),
        )

    def work(self, size: Size) -> Work:
        return super().work(size)._replace(gflop=5.0)


def _correct(zero_shot: Tensor, gaussian: Tensor, labels: Tensor) -> Tensor:
    return torch.stack([((zero_shot + each * gaussian).argmax(-1) == labels).sum() for each in _WEIGHTS])


def _spread(logits: Tensor) -> Tensor:
    return logits.std(-1).mean().clamp(min=1e-12)


def _ranks(labels: Tensor) -> Tensor:
    """Each image's position among those of its class."""
    order = labels.argsort(stable=True)
    return (torch.arange(len(labels)) - torch.searchsorted(labels[order], labels[order]))[order.argsort()]


def _discriminant(sums: Tensor, moment: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
    means = sums / counts.clamp(min=1)[:, None]
    scatter, width = moment - means.T @ sums, sums.shape[1]
    ridge = (scatter.trace() / (counts.sum() - 1)).clamp(min=1e-12)  # views of a flat image are all alike
    weight = width * torch.linalg.solve(scatter + ridge * torch.eye(width), means.T).T
    return weight, -0.5 * (weight * means).sum(-1)
