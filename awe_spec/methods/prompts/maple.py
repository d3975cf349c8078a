"""MaPLe (Khattak et al.): deep prompts in the text tower, from which those of the image tower are made."""

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.methods import ClassText, Features, Fitted, Given, Size, Work, register
from awe_spec.methods.given import Use
from awe_spec.methods.prompts.context import context_sequences
from awe_spec.methods.prompts.deep import DeepPrompts


@register("maple")
class Maple(DeepPrompts):
    """Learns text prompts, and for each block a map from them to image prompts."""

    epochs: Count | None = 5
    lr: PositiveFloat = 0.0035

    def idle_settings(self) -> dict[str, str]:
        return {"distinct_views": "it embeds no view ahead of training"}

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        return {}

    def sequences(self, text: ClassText, length: int) -> list[list[int]]:
        # Of "a photo of a", only the first two words are learned.
        return context_sequences(text.backbone, [f"of a {name}" for name in text.classes], length)

    def fit(self, given: Given) -> Fitted:
        state = self.text_prompts(given, "a photo")
        widths = state["context"].shape[1], given.backbone.hooked_image().shape[1]
        # The deeper maps start as copies of one draw, as in the official code.
        maps = [torch.nn.Linear(*widths), *[torch.nn.Linear(*widths)] * (self.depth - 1)]
        state["coupling"] = torch.stack([each.weight for each in maps])
        state["coupling_bias"] = torch.stack([each.bias for each in maps])
        state = {
            name: each.detach().to(given.backbone.device).requires_grad_() for name, each in state.items()
        }

        def loss_of(features: Tensor, class_vectors: Tensor, labels: Tensor) -> Tensor:
            return F.cross_entropy(given.logit_scale * features @ class_vectors.T, labels)

        losses = self.train_prompts(given, state, loss_of)
        with torch.no_grad():
            return Fitted(self.state_for(state, given), losses=losses)

    def work(self, size: Size) -> Work:
        work = super().work(size)
        return work._replace(state_bytes=work.state_bytes + 6 * self.depth * size.cost.feature_width**2)
