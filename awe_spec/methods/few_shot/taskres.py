"""TaskRes (Yu et al.): a learned residual is added to each class's text feature."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import Fitted, Given, Size, Work, register
from awe_spec.methods.coop_recipe import CoopRecipe
from awe_spec.methods.heads import LinearEndpoint, head_state
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.methods.training import descend


@register("taskres")
class TaskRes(CoopRecipe, LinearEndpoint, HasOfficialSetting):
    """Trains only the residuals, on frozen features."""

    takes_joined_encoders = True

    epochs: Count | None = None
    """By default 100 up to four shots, and 200 beyond."""
    batch_size: Count = 256
    residual_weight: PositiveFloat = 0.5
    """The paper's alpha."""

    def published_settings(self) -> dict[str, dict[str, Any]]:
        return {"imagenet": {"lr": 2e-4}, "flowers102": {"residual_weight": 1.0}} if self.official else {}

    def epochs_for(self, k: int, classes: int) -> int:
        return self.epochs or (100 if k <= 4 else 200)

    def optimizer(self, parameters: list[Tensor]) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, weight_decay=5e-4)

    def fit(self, given: Given) -> Fitted:
        anchors = given.raw_class_vectors()  # made unit, they would be moved further by each step
        residuals = torch.zeros_like(anchors).requires_grad_()

        def head() -> Tensor:
            return given.logit_scale * F.normalize(anchors + self.residual_weight * residuals, dim=-1)

        losses = self.train(
            given,
            {"residuals": residuals},
            descend(lambda batch: F.cross_entropy(batch[0] @ head().T, batch[1])),
        )
        return Fitted(head_state(given.zero_shot_head, head()), losses=losses)

    def work(self, size: Size) -> Work:
        weights = size.classes * size.cost.feature_width
        return self.work_at(size, 4e-9 * min(self.batch_size, size.images) * weights)._replace(
            state_bytes=8 * weights
        )
