"""TPT (Shu et al.): for each image, one step on the prompt so that its crops agree."""

from typing import Any

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from awe_spec.methods import (
    ClassText,
    Features,
    Fitted,
    Given,
    Images,
    Method,
    Size,
    State,
    Work,
    register,
)
from awe_spec.methods.few_shot.coop import TOKENS_A_CLASS
from awe_spec.methods.learned_prompts import (
    LearnedPrompts,
    context_sequences,
    lacks_causal_text,
    packed,
    unpacked,
)
from awe_spec.models.preprocess import STRONG


@register("tpt")
class Tpt(Method):
    """Tunes the prompt anew for each test image."""

    uses = frozenset()  # each image is seen alone
    random = True
    reads_class_vectors = False

    views: int = Field(64, ge=1, le=1024)
    """The centre crop and random ones. The most confident tenth are used."""
    lr: PositiveFloat = 0.005
    context_init: str = Field("a photo of a", pattern=r"\S")

    def lacks(self, config: dict[str, Any]) -> str | None:
        return lacks_causal_text(config)

    def features_to_classify(self) -> Features:
        return Features(augmentation=STRONG, views=self.views - 1)

    def fit(self, given: Given) -> Fitted:
        context = given.backbone.hooked_text().word_vectors(self.context_init)
        state = {
            "context": context,
            "scale": torch.tensor(given.logit_scale),
            "seed": torch.tensor(given.seed),
        }
        return Fitted(self.state_for(state, given))

    def state_for(self, state: State, text: ClassText) -> State:
        return state | {
            "tokens": packed(context_sequences(text.backbone, text.classes, len(state["context"])))
        }

    def trained_parameters(self, state: State) -> int:
        return state["context"].numel()

    def logits(self, state: State, images: Images) -> Tensor:
        prompts = LearnedPrompts(images.backbone, unpacked(state["tokens"]))
        views = torch.stack(
            [images.features(view) for view in (None, *images.views(int(state["seed"])))], dim=1
        )
        logits = []
        with torch.enable_grad():
            # Every image starts from the same prompt, so one forward pass serves all their gradients.
            context = state["context"].clone().requires_grad_()
            head = state["scale"] * prompts.class_vectors(context)
            for features in views:
                probabilities = (features @ head.T).log_softmax(-1)
                surest = probabilities[
                    _entropy(probabilities).argsort(stable=True)[: max(1, self.views // 10)]
                ]
                (gradient,) = torch.autograd.grad(
                    _entropy(surest.logsumexp(0).log_softmax(-1)), context, retain_graph=True
                )
                # AdamW's first step, with its default decay and epsilon.
                moved = context.detach() * (1 - 0.01 * self.lr) - self.lr * gradient / (gradient.abs() + 1e-8)
                logits.append(state["scale"] * prompts.class_vectors(moved) @ features[0])
        return torch.stack(logits)

    def work(self, size: Size) -> Work:
        text = 2.3 * size.classes * TOKENS_A_CLASS * size.cost.token_gflop
        return Work(gflop_per_image=text)


def _entropy(log_probabilities: Tensor) -> Tensor:
    return -(log_probabilities.exp() * log_probabilities).sum(-1)
