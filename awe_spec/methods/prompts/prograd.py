"""ProGrad (Zhu et al.): CoOp whose steps may not work against zero-shot's predictions."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from awe_spec.core.settings import Fraction
from awe_spec.methods import Fitted, Given, Size, Work, register
from awe_spec.methods.coop_recipe import CoopRecipe
from awe_spec.methods.official import HasOfficialSetting
from awe_spec.methods.prompts.context import (
    TOKENS_A_CLASS,
    LearnedPrompts,
    LearnsPrompts,
    context_sequences,
    head_with_context,
)

# The datasets' usual prompts, reworded so that the class name comes last.
_OPENINGS = {
    "flowers102": "a type of flower, a photo of a",
    "oxford_pets": "a type of pet, a photo of a",
    "fgvc_aircraft": "a type of aircraft, a photo of a",
    "food101": "a type of food, a photo of",
    "dtd": "a texture of",
    "eurosat": "a centered satellite photo of",
    "ucf101": "a photo of a person doing",
}


@register("prograd")
class ProGrad(CoopRecipe, HasOfficialSetting, LearnsPrompts):
    """Learns the prompt's context, dropping the part of each gradient that conflicts with zero-shot."""

    version = 2

    context_length: int = Field(16, ge=1, le=64)
    context_init: str | None = Field(None, pattern=r"\S")
    """The words before the class name, for the teacher and the last context slots. By default the
    catalogue dataset's usual prompt, or "a photo of a"."""
    strength: Fraction = 1.0
    """The paper's lambda: how much of the conflicting part of a gradient is removed."""
    strength_from_8_shots: Fraction | None = None

    def published_settings(self) -> dict[str, dict[str, Any]]:
        eased = ("flowers102", "dtd", "eurosat") if self.official else ()
        return {
            dataset: {"context_init": words} | ({"strength_from_8_shots": 0.8} if dataset in eased else {})
            for dataset, words in _OPENINGS.items()
        }

    def fit(self, given: Given) -> Fitted:
        backbone = given.backbone
        words = backbone.hooked_text().word_vectors(self.context_init or "a photo of a")
        teacher = head_with_context(given, words)
        # The official code starts the other slots at zero. Layer norm then magnifies their first gradients,
        # which can throw them so far that they stop learning. CoOp's random start does not.
        shape = max(0, self.context_length - len(words)), words.shape[1]
        others = torch.zeros(shape) if self.official else 0.02 * torch.randn(shape)
        context = torch.cat([others.to(words.device), words]).requires_grad_()
        prompts = LearnedPrompts(backbone, context_sequences(backbone, given.classes, len(context)))
        strength = (
            self.strength
            if self.strength_from_8_shots is None or given.shots.k < 8
            else self.strength_from_8_shots
        )

        def backward(batch: tuple[Tensor, Tensor]) -> Tensor:
            features, labels = batch
            logits = given.logit_scale * features @ prompts.class_vectors(context).T
            loss = F.cross_entropy(logits, labels)
            (general,) = torch.autograd.grad(
                F.cross_entropy(logits, (features @ teacher.T).softmax(-1)), context, retain_graph=True
            )
            (task,) = torch.autograd.grad(loss, context)
            conflict = (task * general).sum().clamp(max=0) / general.square().sum().clamp(min=1e-30)
            context.grad = task - strength * conflict * general
            return loss

        losses = self.train(given, {"context": context}, backward)
        with torch.no_grad():
            return Fitted(
                {"weight": given.logit_scale * prompts.class_vectors(context), "context": context},
                losses=losses,
            )

    def work(self, size: Size) -> Work:
        tokens = self.context_length + size.classes * TOKENS_A_CLASS
        return self.work_at(size, 3.4 * tokens * size.cost.token_gflop)
