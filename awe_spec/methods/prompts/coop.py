"""CoOp (Zhou et al.): the words around the class name are learned."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from awe_spec.core.settings import AnyCase
from awe_spec.methods import ClassText, Fitted, Given, Size, Work, register
from awe_spec.methods.coop_recipe import CoopRecipe
from awe_spec.methods.prompts.context import TOKENS_A_CLASS, LearnedPrompts, LearnsPrompts, context_sequences
from awe_spec.methods.training import descend


@register("coop")
class Coop(CoopRecipe, LearnsPrompts):
    """Learns the prompt's context, with both towers frozen."""

    context_length: int = Field(16, ge=1, le=64)
    context_init: str | None = Field(None, pattern=r"\S")
    """Words to start from, such as "a photo of a". They then set the length."""
    name_position: AnyCase[Literal["end", "middle"]] = "end"
    class_specific: bool = False
    """Learn one context for each class."""

    def idle_settings(self) -> dict[str, str]:
        return {"context_length": "the words of `context_init` set the length"} if self.context_init else {}

    def fit(self, given: Given) -> Fitted:
        backbone, copies = given.backbone, len(given.classes) if self.class_specific else 1
        if self.context_init:
            context = backbone.hooked_text().word_vectors(self.context_init).repeat(copies, 1)
        else:
            _, width = backbone.hooked_text().shape
            context = 0.02 * torch.randn(copies * self.context_length, width).to(backbone.device)
        prompts = LearnedPrompts(backbone, self.sequences(given, len(context) // copies))

        def loss_of(batch: tuple[Tensor, Tensor]) -> Tensor:
            return self.loss(given, prompts.class_vectors(context), *batch)

        losses = self.train(given, {"context": context.requires_grad_()}, descend(loss_of))
        with torch.no_grad():
            head = given.logit_scale * prompts.class_vectors(context)
        return Fitted({"weight": head, "context": context}, losses=losses)

    def loss(self, given: Given, class_vectors: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(features @ (given.logit_scale * class_vectors).T, labels)

    def sequences(self, text: ClassText, length: int) -> list[list[int]]:
        return context_sequences(text.backbone, text.classes, length, self.name_position, self.class_specific)

    def takes_other_classes(self) -> bool:
        return not self.class_specific

    def work(self, size: Size) -> Work:
        unshared = self.context_length * (
            1 if self.class_specific else 0.5 if self.name_position == "middle" else 0
        )
        tokens = self.context_length + size.classes * (TOKENS_A_CLASS + unshared)
        return self.work_at(size, 2.3 * tokens * size.cost.token_gflop)
