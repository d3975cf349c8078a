"""InMaP (Qian et al.): class proxies learned among the images, from pseudo-labels."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.settings import Count, Fraction
from awe_spec.methods import Fitted, Given, Size, State, Work, register
from awe_spec.methods.label_free.frolic import text_gaussian
from awe_spec.methods.label_free.label_bias import bias_metrics, estimate_bias
from awe_spec.methods.label_free.transductive import Transductive, confidence, matching_scale

_SINKHORN_STEPS, _TEMPERATURE, _FIRST_RATE = 20, 0.04, 10.0


@register("inmap")
class InMaP(Transductive):
    """Trains a class vector among the unlabelled images, on their pseudo-labels."""

    takes_joined_encoders = True

    steps: Count = 2000
    gamma: Fraction = 0.0
    """0 assumes classes of equal size, and 1 keeps the sizes that zero-shot predicts."""
    threshold: Fraction = 0.6
    """A pseudo-label more confident than this becomes one-hot."""

    def fit(self, given: Given) -> Fitted:
        features = given.unlabelled.features()
        return Fitted(
            {"weight": self._proxies(given, features, features @ given.zero_shot_head.T) / _TEMPERATURE}
        )

    def _proxies(self, given: Given, features: Tensor, logits: Tensor) -> Tensor:
        targets, proxies = self._pseudo_labels(logits), given.class_vectors
        rate, last_norm = features.new_tensor(_FIRST_RATE), features.new_tensor(math.inf)
        for step in range(self.steps):
            gradient = ((features @ proxies.T / _TEMPERATURE).softmax(-1) - targets).T @ features
            norm = gradient.norm()
            rate, last_norm = torch.where(norm > last_norm, rate / 2, rate), norm
            proxies = F.normalize(proxies - rate / (_TEMPERATURE * len(features)) * gradient, dim=-1)
            given.monitor.progress(step / self.steps)
        return proxies

    def _pseudo_labels(self, logits: Tensor) -> Tensor:
        plan = logits.log_softmax(-1)  # in logs, so that a class nobody predicts does not vanish
        masses = self.gamma * plan.logsumexp(0)
        for _ in range(_SINKHORN_STEPS):
            plan = (plan + masses - plan.logsumexp(0)).log_softmax(-1)
        best = plan.exp().max(-1)
        return torch.where(
            best.values[:, None] > self.threshold, F.one_hot(best.indices, plan.shape[1]), plan.exp()
        )

    def trained_parameters(self, state: State) -> int:
        return state["weight"].numel()

    def work(self, size: Size) -> Work:
        return (
            super()
            .work(size)
            ._replace(gflop=4e-9 * self.steps * size.images * max(50, size.classes) * size.cost.feature_width)
        )


@register("inmap-frolic")
class InMaPFrolic(InMaP):
    """One InMaP from CLIP's scores and one from Frolic's Gaussian, added and then debiased."""

    takes_joined_encoders = False  # its Gaussian lies around the text

    gamma: Fraction = 1.0

    def fit(self, given: Given) -> Fitted:
        features = given.unlabelled.features()
        clip, gaussian = (
            features @ given.zero_shot_head.T,
            F.linear(features, *text_gaussian(features, given.class_vectors, 0.1)),
        )
        scale = matching_scale(gaussian, confidence(clip))
        weight = given.logit_scale * (
            self._proxies(given, features, clip) + self._proxies(given, features, scale * gaussian)
        )
        bias = estimate_bias(features @ weight.T)
        return Fitted(
            {"weight": weight, "bias": -bias}, {"gaussian_temperature": 1 / scale} | bias_metrics(bias)
        )

    def work(self, size: Size) -> Work:
        once = super().work(size)
        return once._replace(gflop=2 * once.gflop)
