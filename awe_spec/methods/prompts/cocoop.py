"""CoCoOp (Zhou et al.): CoOp whose context is shifted by a small network that reads the image."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from awe_spec.core.settings import Count
from awe_spec.core.stages import Report, unreported
from awe_spec.methods import ClassText, Fitted, Given, Images, Size, State, Work, register
from awe_spec.methods.coop_recipe import CoopRecipe
from awe_spec.methods.prompts.context import (
    TOKENS_A_CLASS,
    LearnedPrompts,
    context_sequences,
    lacks_causal_text,
    packed,
    unpacked,
)
from awe_spec.methods.training import accumulate


@register("cocoop")
class CoCoop(CoopRecipe):
    """Learns a context and a network that adapts it, so each image has its own class vectors."""

    reads_class_vectors = False

    context_init: str = Field("a photo of a", pattern=r"\S")
    epochs: Count | None = 10
    batch_size: Count = 1

    def lacks(self, config: dict[str, Any]) -> str | None:
        return lacks_causal_text(config)

    def fit(self, given: Given) -> Fitted:
        context, width = (
            given.backbone.hooked_text().word_vectors(self.context_init),
            given.class_vectors.shape[1],
        )
        hidden = max(1, width // 16)
        network = torch.nn.ModuleDict(
            {"down": torch.nn.Linear(width, hidden), "up": torch.nn.Linear(hidden, context.shape[1])}
        )
        trained = {"context": context.requires_grad_(), **dict(network.to(context.device).named_parameters())}
        state = self.state_for(trained | {"scale": context.new_tensor(given.logit_scale)}, given)
        prompts = LearnedPrompts(given.backbone, unpacked(state["tokens"]))

        def backward(batch: tuple[Tensor, Tensor]) -> Tensor:
            features, labels = batch  # one image at a time, since each keeps a pass over all the classes
            return accumulate(
                lambda rows: F.cross_entropy(_logits(state, prompts, features[rows]), labels[rows]),
                len(labels),
                1,
            )

        return Fitted(state, losses=self.train(given, trained, backward))

    def logits(self, state: State, images: Images) -> Tensor:
        prompts = LearnedPrompts(images.backbone, unpacked(state["tokens"]))
        return _logits(state, prompts, images.features(), images.progress)

    def state_for(self, state: State, text: ClassText) -> State:
        return state | {
            "tokens": packed(context_sequences(text.backbone, text.classes, len(state["context"])))
        }

    def trained_parameters(self, state: State) -> int:
        return sum(each.numel() for name, each in state.items() if name not in ("tokens", "scale"))

    def work(self, size: Size) -> Work:
        text = size.classes * TOKENS_A_CLASS * size.cost.token_gflop
        return self.work_at(size, 2.3 * self.batch_size * text)._replace(gflop_per_image=text)


def _logits(state: State, prompts: LearnedPrompts, features: Tensor, progress: Report = unreported) -> Tensor:
    hidden = F.linear(features, state["down.weight"], state["down.bias"]).relu()
    shifts = F.linear(hidden, state["up.weight"], state["up.bias"])
    cosines = []
    for feature, shift in zip(features, shifts, strict=True):
        cosines.append(prompts.class_vectors(state["context"] + shift) @ feature)
        progress(len(cosines) / len(features))
    return state["scale"] * torch.stack(cosines)
