"""ProLIP (Fahes et al.): only the image tower's last projection trains, held near its start."""

import itertools
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import (
    ClassText,
    Endpoint,
    Features,
    Fitted,
    Given,
    Images,
    Size,
    State,
    Work,
    register,
)
from awe_spec.methods.base import interpolate
from awe_spec.methods.fresh_views import FreshViews
from awe_spec.methods.given import Use
from awe_spec.methods.official import HasOfficialSetting, few_shot_validation
from awe_spec.methods.training import LOGITS_AT_ONCE, accumulate, cosine
from awe_spec.models.encoders.families import image_family
from awe_spec.models.preprocess import MILD

_OFFICIAL_GRID = list(
    itertools.product([10.0**-power for power in range(2, 9)], [10, 1, 0.1, 0.01, 1e-3, 1e-4, 0])
)


@register("prolip")
class ProLip(Endpoint, HasOfficialSetting, FreshViews):
    """Trains the projection that ends the image tower."""

    steps: Count = 300
    """Each takes the whole set, under a view of its own."""
    lr: PositiveFloat = 1e-4
    penalty: NonNegativeFloat | None = None
    """On the summed squared change of the projection. By default 1 / k."""

    def lacks(self, config: dict[str, Any]) -> str | None:
        return None if image_family(config).has_projection else "one of CLIP's own ViTs or ResNets"

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        shots = Features(centre=False, augmentation=MILD, views=self.views_in(self.steps), projected=False)
        return {"shots": shots, "val": self.features_to_classify()}

    def features_to_classify(self) -> Features:
        return Features(projected=False)

    def fit(self, given: Given) -> Fitted:
        if not self.official:
            return self._train(given, self.lr, 1 / given.shots.k if self.penalty is None else self.penalty)
        rows = few_shot_validation(given)
        inputs, labels = given.val.images.raw_features()[rows], given.val.labels[rows]
        return max(
            (self._train(given, lr, penalty) for lr, penalty in _OFFICIAL_GRID),
            key=lambda fitted: int(
                (_logits(interpolate(fitted.state, 1.0), inputs).argmax(-1) == labels).sum()
            ),
        )

    def _train(self, given: Given, lr: float, penalty: float) -> Fitted:
        start, offset = given.backbone.image.last_projection()
        change = torch.zeros_like(start).requires_grad_()
        fixed = {"weight": given.zero_shot_head, "projection": start, "offset": offset}
        optimizer, losses = torch.optim.Adam([change], eps=1e-4), []
        shots, views, at_once = given.shots, given.shots.views(), LOGITS_AT_ONCE // len(given.classes)

        def loss_of(rows: slice) -> Tensor:
            logits = _logits(fixed | {"projection": start + change}, inputs[rows])
            return F.cross_entropy(logits, shots.labels[rows]) + penalty * change.square().sum()

        for step in range(self.steps):  # embedding is nearly all the cost, and the cache resumes that
            inputs = shots.images.raw_features(views[step % len(views)])
            optimizer.param_groups[0]["lr"] = lr * cosine(step, self.steps)
            optimizer.zero_grad()
            losses.append(accumulate(loss_of, len(shots), at_once))
            optimizer.step()
            given.monitor.progress((step + 1) / self.steps)
        return Fitted(
            fixed | {"delta.projection": change.detach()},
            {"chosen_lr": lr, "chosen_penalty": penalty},
            torch.stack(losses).tolist(),
        )

    def logits(self, state: State, images: Images) -> Tensor:
        return _logits(state, images.raw_features())

    def state_for(self, state: State, text: ClassText) -> State:
        return state | {"weight": text.zero_shot_head}

    def work(self, size: Size) -> Work:
        weights = 2 * size.cost.feature_width**2
        return Work(
            4e-9 * self.steps * size.images * weights * (len(_OFFICIAL_GRID) if self.official else 1),
            8 * weights,
        )


def _logits(state: State, inputs: Tensor) -> Tensor:
    return F.normalize(F.linear(inputs, state["projection"], state["offset"]), dim=-1) @ state["weight"].T
