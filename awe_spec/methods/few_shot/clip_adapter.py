"""CLIP-Adapter (Gao et al.): a small network whose output is blended into the image feature."""

import torch
import torch.nn.functional as F
from torch import Tensor

from awe_spec.core.settings import Fraction
from awe_spec.methods import ClassText, Endpoint, Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.coop_recipe import CoopRecipe
from awe_spec.methods.training import descend


@register("clip-adapter")
class ClipAdapter(CoopRecipe, Endpoint):
    """Trains a small network on top of the frozen image features."""

    takes_joined_encoders = True

    ratio: Fraction = 0.2
    """The adapter's share of the feature. Alpha scales it, since a share of 0 is zero-shot."""

    def fit(self, given: Given) -> Fitted:
        head = given.zero_shot_head
        width = head.shape[1]
        sizes = {"down": (width, width // 4), "up": (width // 4, width)}
        layers = {
            name: torch.nn.Linear(*size, bias=False).to(head.device).weight for name, size in sizes.items()
        }
        ratio = head.new_tensor(self.ratio)
        state = {"weight": head, "ratio": ratio, **layers}
        losses = self.train(
            given, layers, descend(lambda batch: F.cross_entropy(_logits(state, batch[0]), batch[1]))
        )
        return Fitted({"weight": head, "delta.ratio": ratio, **layers}, losses=losses)

    def logits(self, state: State, images: Images) -> Tensor:
        return _logits(state, images.features())

    def state_for(self, state: State, text: ClassText) -> State:
        return state | {"weight": text.zero_shot_head}

    def trained_parameters(self, state: State) -> int:
        return state["down"].numel() + state["up"].numel()

    def work(self, size: Size) -> Work:
        return self.work_at(size, 0.03)._replace(state_bytes=2 * size.cost.feature_width**2)


def _logits(state: State, features: Tensor) -> Tensor:
    adapted = F.linear(F.linear(features, state["down"]).relu(), state["up"]).relu()
    return F.normalize(torch.lerp(features, adapted, state["ratio"]), dim=-1) @ state["weight"].T
