"""TPT (Shu et al.): for each image, one step on the prompt so that its crops agree."""

from typing import Any

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from awe_spec.methods import Fitted, Given, Images, Method, Size, State, Work, register
from awe_spec.methods.few_shot.coop import TOKENS_A_CLASS
from awe_spec.methods.learned_prompts import (
    LearnedPrompts,
    context_sequences,
    lacks_causal_text,
    packed,
    unpacked,
    word_vectors,
)
from awe_spec.models.preprocess import STRONG, View


@register("tpt")
class Tpt(Method):
    uses = frozenset()  # each image is seen alone
    random = True
    reads_class_vectors = False

    views: int = Field(64, ge=1, le=1024)
    """The centre crop and random ones. The most confident tenth are used."""
    lr: PositiveFloat = 0.005
    context_init: str = Field("a photo of a", pattern=r"\S")

    def lacks(self, config: dict[str, Any]) -> str | None:
        return lacks_causal_text(config)

    def fit(self, given: Given) -> Fitted:
        context = word_vectors(given.backbone, self.context_init)
        tokens = packed(context_sequences(given.backbone, given.classes, len(context)))
        return Fitted(
            {
                "context": context,
                "tokens": tokens,
                "scale": torch.tensor(given.logit_scale),
                "seed": torch.tensor(given.seed),
            }
        )

    def logits(self, state: State, images: Images) -> Tensor:
        prompts, seed = LearnedPrompts(images.backbone, unpacked(state["tokens"])), int(state["seed"])
        views = torch.stack(
            [
                images.features(),
                *(images.features(View(STRONG, seed, number)) for number in range(self.views - 1)),
            ],
            dim=1,
        )
        logits = []
        with torch.enable_grad():
            # Every image starts from the same prompt, so one forward pass serves all their gradients.
            context = state["context"].clone().requires_grad_()
            head = state["scale"] * prompts.class_vectors(context)
            for features in views:
                chances = (features @ head.T).log_softmax(-1)
                surest = chances[_entropy(chances).argsort(stable=True)[: max(1, self.views // 10)]]
                (gradient,) = torch.autograd.grad(
                    _entropy(surest.logsumexp(0).log_softmax(-1)), context, retain_graph=True
                )
                # AdamW's first step, with its default decay and epsilon.
                moved = context.detach() * (1 - 0.01 * self.lr) - self.lr * gradient / (gradient.abs() + 1e-8)
                logits.append(state["scale"] * prompts.class_vectors(moved) @ features[0])
        return torch.stack(logits)

    def work(self, size: Size) -> Work:
        text = 2.3 * size.classes * TOKENS_A_CLASS * size.cost.token_gflop
        return Work(gflop_per_image=(self.views - 1) * size.cost.image_gflop + text)


def _entropy(log_chances: Tensor) -> Tensor:
    return -(log_chances.exp() * log_chances).sum(-1)
