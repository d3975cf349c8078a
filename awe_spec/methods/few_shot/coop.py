"""CoOp (Zhou et al.): the words around the class name are learned."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field

from awe_spec.core.settings import AnyCase
from awe_spec.methods import ClassText, Fitted, Given, Size, State, Work, register
from awe_spec.methods.few_shot.coop_recipe import CoopRecipe
from awe_spec.methods.learned_prompts import (
    LearnedPrompts,
    context_sequences,
    head_with_context,
    lacks_causal_text,
)
from awe_spec.methods.training import descend

TOKENS_A_CLASS = 4.5  # its name, the full stop and the end token; only for estimates


@register("coop")
class Coop(CoopRecipe):
    """Learns the prompt's context, with both towers frozen."""

    reads_class_vectors = False

    context_length: int = Field(16, ge=1, le=64)
    context_init: str | None = Field(None, pattern=r"\S")
    """Words to start from, such as "a photo of a". They then set the length."""
    name_position: AnyCase[Literal["end", "middle"]] = "end"
    class_specific: bool = False
    """Learn one context for each class."""

    def lacks(self, config: dict[str, Any]) -> str | None:
        return lacks_causal_text(config)

    def idle_settings(self) -> dict[str, str]:
        return {"context_length": "the words of `context_init` set the length"} if self.context_init else {}

    def fit(self, given: Given) -> Fitted:
        backbone, copies = given.backbone, len(given.classes) if self.class_specific else 1
        if self.context_init:
            context = backbone.hooked_text().word_vectors(self.context_init).repeat(copies, 1)
        else:
            _, width = backbone.hooked_text().shape
            context = 0.02 * torch.randn(copies * self.context_length, width).to(backbone.device)
        prompts = LearnedPrompts(
            backbone,
            context_sequences(
                backbone, given.classes, len(context) // copies, self.name_position, self.class_specific
            ),
        )

        def head() -> torch.Tensor:
            return given.logit_scale * prompts.class_vectors(context)

        losses = self.train(
            given,
            {"context": context.requires_grad_()},
            descend(lambda batch: F.cross_entropy(batch[0] @ head().T, batch[1])),
        )
        with torch.no_grad():
            return Fitted({"weight": head(), "context": context}, losses=losses)

    def state_for(self, state: State, text: ClassText) -> State:
        return state | {"weight": head_with_context(text, state["context"], self.name_position)}

    def takes_other_classes(self) -> bool:
        return not self.class_specific

    def trained_parameters(self, state: State) -> int:
        return state["context"].numel()

    def work(self, size: Size) -> Work:
        unshared = self.context_length * (
            1 if self.class_specific else 0.5 if self.name_position == "middle" else 0
        )
        tokens = self.context_length + size.classes * (TOKENS_A_CLASS + unshared)
        return self.work_at(size, 2.3 * tokens * size.cost.token_gflop)
